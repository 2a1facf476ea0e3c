# Loads yesterday's sales from two CSV drops into a partitioned table, and then says so.
# Other days' partitions are left alone. To run it every night:
#
#   sluice schedule add nightly examples/nightly-load.yaml --cron '0 2 * * *'
name: nightly-load
params:
  scheduled_date: 2026-03-02
  out: out
steps:
  - id: products
    read: examples/data/products.parquet
  - read: [examples/data/drops/shop.csv, examples/data/drops/web.csv]
    columns: {sale_id: BIGINT, day: DATE, quantity: INTEGER}
    rejects: $out/rejects/${scheduled_date}.jsonl
    max_rejects: 100
  - filter: day = $scheduled_date - 1
  - distinct: true
  - join: products
    by: sku
    how: left
  - select: day, sale_id, sku, name, quantity, quantity * price AS amount
  - write: $out/sales
    partition_by: day
    mode: overwrite
  - run: echo "loaded $rows rows into $path"
    each: row
