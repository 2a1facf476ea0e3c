# Every setting of Sluice, with its default. Keep only the lines that you change.
#
# Programs read the file that --config or SLUICE_CONFIG names, or else
# sluice/config.yaml in your config folder (~/.config on Linux). A flag wins over
# a variable, such as SLUICE_WORKER_SLOTS for worker.slots, which wins over the file.
# An unknown key is an error, and an unknown SLUICE_ variable gets a warning.
#
# Durations need a unit: 500ms, 30s, 10m, 1h30m, 7d. Sizes are like 512MiB or 20GB.
# Relative paths start from the working directory, and ~ is your home folder.

# Holds the embedded server's store and workers' blocks (--data-dir).
# Empty: sluice in $XDG_STATE_HOME, or in ~/.local/state.
data_dir: ""

log:
  # debug, info, warn or error.
  level: info
  # text or json.
  format: text

nats:
  # The URL of a NATS server with JetStream (--server). With no server and no
  # context, the scheduler embeds one, and the others find it in data_dir.
  server: ""
  # A nats CLI context, by name or file, for credentials and TLS (--context).
  context: ""
  # Starts the names of subjects, streams and buckets, so that installations can
  # share an account. Lower-case letters, digits and dashes.
  prefix: sluice
  # Copies of each stream and bucket in a NATS cluster, from 1 to 5.
  replicas: 1
  # The embedded server's address (scheduler --listen).
  listen: 127.0.0.1:4222
  # A NATS config file for the embedded server: TLS, clustering, leaf nodes
  # (scheduler --nats-config).
  config: ""

retention:
  # How long a finished job's status, result and logs are kept.
  jobs: 168h
  # How long events are kept for listeners.
  events: 168h
  # Past this size, the oldest events go sooner.
  event_bytes: 1GiB
  # Past this size, the oldest logs of tasks go sooner.
  log_bytes: 1GiB
  # Past this size, JetStream drops the checkpoints and handed-over blocks that no running job needs, oldest first.
  checkpoint_bytes: 10GiB

scheduler:
  # A standby takes over once the leader has been silent this long.
  lease: 3s
  # A worker that has been silent this long is lost.
  worker_timeout: 10s
  # The longest that a stage waits for slots near its data, at each level of locality.
  locality_wait: 500ms
  # A job fails after this long with no worker at all.
  worker_wait: 10m
  # A job fails after this long with workers, but none that may run its task.
  placement_wait: 1m
  # How long a worker that keeps failing is left unused.
  exclusion: 1m
  # Give a slow task a second attempt beside the first.
  speculation: true
  # fifo: the oldest job goes first. fair: pools share the slots.
  mode: fifo
  # Shares in fair mode, such as {etl: {weight: 2, min_share: 4}}. A pool gets its
  # min_share of slots first, and the rest by weight. One not listed has weight 1.
  pools: {}
  # The address for health checks (--health). Empty: none.
  health: ""

worker:
  # Its blocks are in workers/NAME below data_dir (--name). Letters, digits, _ and -.
  # Empty: the worker chooses.
  name: ""
  # Workers with the same host read each other's blocks from disk (--host).
  # Empty: this machine's name.
  host: ""
  # Tasks at once (--slots). 0: one per core.
  slots: 0
  # What steps can ask for, such as {gpu: a100, rack: r1} (--label KEY=VALUE).
  # In a variable: gpu=a100,rack=r1.
  labels: {}
  # Jobs touch files only below these folders (--root). Empty: the working directory.
  # In a variable: /data,/scratch.
  roots: []
  # Memory for all slots together; larger work spills to disk (--memory). 0: automatic.
  memory: 0
  # Disk for blocks that no job is using, kept so that later jobs can skip stages.
  disk: 20GiB
  # Run the commands of jobs, with the worker's own rights (--allow-commands).
  allow_commands: false
  # How long running tasks get to finish after SIGTERM.
  drain: 30s
  # The address for health checks (--health). Empty: none.
  health: ""

listener:
  # A listener with a name resumes where it stopped (--name). Letters, digits, _ and -.
  name: ""
  # The most events held in memory (--buffer).
  buffer: 10000
  # With a full buffer, wait leaves the backlog in the stream, and drop discards
  # the newest events (--overflow).
  overflow: wait
  # The address of web or metrics (--listen). Empty: each one's own, on loopback.
  listen: ""
  # Required of visitors when web listens beyond loopback.
  token: ""
  # Signs the requests of webhook.
  secret: ""
