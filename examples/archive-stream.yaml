# Archives the orders that have come in since the last run, as Parquet by day.
# It needs a stream and a bucket:
#
#   nats stream add ORDERS --subjects 'orders.>' --defaults
#   nats object add lake
#   nats pub orders.new '{"amount": 12}'
name: archive-stream
params: {to: "object://lake/orders"}
steps:
  - read: stream://ORDERS
    format: json
    cursor: archive
  - select: |
      *, time::DATE AS day
  - write: $to
    partition_by: day
    mode: append
