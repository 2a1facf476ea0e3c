name: tasks-sql
params: {tasks: 20000}
steps:
  - range: $tasks
    partitions: $tasks
  - filter: n * n < 0
