# TPC-H 4: a quarter's orders with a late line, by priority.
# `data` is a folder with a Parquet file for each table, such as orders.parquet.
name: tpch-4
params: {data: null, quarter: 1993-07-01}
steps:
  - read: $data/lineitem.parquet
  - id: late
    filter: l_commitdate < l_receiptdate

  - read: $data/orders.parquet
  - filter: o_orderdate >= $quarter AND o_orderdate < $quarter + INTERVAL 3 MONTH
  - join: late
    how: semi
    by: {o_orderkey: l_orderkey}
  - aggregate: count(*) AS order_count
    by: o_orderpriority
  - sort: o_orderpriority
