# TPC-H 2: the cheapest European supplier of each brass part of one size.
# `data` is a folder with a Parquet file for each table, such as part.parquet.
name: tpch-2
params: {data: null, region: EUROPE, size: 15, type: "%BRASS"}
steps:
  - read: $data/region.parquet
  - id: region
    filter: r_name = $region
  - read: $data/nation.parquet
  - id: nations
    join: region
    by: {n_regionkey: r_regionkey}
  - read: $data/supplier.parquet
  - id: suppliers
    join: nations
    by: {s_nationkey: n_nationkey}
  - read: $data/part.parquet
  - id: parts
    filter: p_size = $size AND p_type LIKE $type

  - read: $data/partsupp.parquet
  - join: parts
    by: {ps_partkey: p_partkey}
  - join: suppliers
    by: {ps_suppkey: s_suppkey}
  - sql: |
      SELECT s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
      FROM input
      QUALIFY ps_supplycost = min(ps_supplycost) OVER (PARTITION BY p_partkey)
    by: p_partkey
  - sort: s_acctbal DESC, n_name, s_name, p_partkey
  - limit: 100
