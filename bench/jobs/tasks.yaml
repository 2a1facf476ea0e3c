name: tasks
params: {tasks: 20000}
steps:
  - range: $tasks
    partitions: $tasks
  - call: nothing
