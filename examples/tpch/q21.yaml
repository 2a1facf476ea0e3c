# TPC-H 21: one nation's suppliers who alone were late on orders with several.
# `data` is a folder with a Parquet file for each table, such as orders.parquet.
name: tpch-21
params: {data: null, nation: SAUDI ARABIA}
steps:
  - read: $data/nation.parquet
  - id: nation
    filter: n_name = $nation
  - read: $data/supplier.parquet
  - id: suppliers
    join: nation
    by: {s_nationkey: n_nationkey}
  - read: $data/orders.parquet
  - id: finished
    filter: o_orderstatus = 'F'

  - read: $data/lineitem.parquet
  - join: finished
    how: semi
    by: {l_orderkey: o_orderkey}
  - select: l_orderkey, l_suppkey, l_receiptdate > l_commitdate AS late
  - aggregate:
      - min(l_suppkey) < max(l_suppkey) AS several
      - min(l_suppkey) FILTER (late) AS first_late
      - max(l_suppkey) FILTER (late) AS last_late
      - count(*) FILTER (late) AS late_lines
    by: l_orderkey
  - filter: several AND first_late = last_late
  - join: suppliers
    by: {first_late: s_suppkey}
  - aggregate: sum(late_lines) AS numwait
    by: s_name
  - sort: numwait DESC, s_name
  - limit: 100
