# TPC-H 9: the profit on parts of one colour, by the supplier's nation and year.
# `data` is a folder with a Parquet file for each table, such as part.parquet.
name: tpch-9
params: {data: null, colour: green}
steps:
  - read: $data/part.parquet
  - id: parts
    filter: contains(p_name, $colour)
  - read: $data/partsupp.parquet
  - id: offers
    join: parts
    by: {ps_partkey: p_partkey}
  - id: nations
    read: $data/nation.parquet
  - read: $data/supplier.parquet
  - id: suppliers
    join: nations
    by: {s_nationkey: n_nationkey}
  - id: orders
    read: $data/orders.parquet

  - read: $data/lineitem.parquet
  - join: offers
    by: {l_partkey: ps_partkey, l_suppkey: ps_suppkey}
  - join: suppliers
    by: {l_suppkey: s_suppkey}
  - join: orders
    by: {l_orderkey: o_orderkey}
  - aggregate: sum(l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity) AS sum_profit
    by: n_name AS nation, year(o_orderdate) AS o_year
  - sort: nation, o_year DESC
