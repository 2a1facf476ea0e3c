# TPC-H 14: the share of a month's revenue that came from promotions.
# `data` is a folder with a Parquet file for each table, such as part.parquet.
name: tpch-14
params: {data: null, month: 1995-09-01}
steps:
  - id: parts
    read: $data/part.parquet

  - read: $data/lineitem.parquet
  - filter: l_shipdate >= $month AND l_shipdate < $month + INTERVAL 1 MONTH
  - join: parts
    by: {l_partkey: p_partkey}
  - select: p_type, l_extendedprice * (1 - l_discount) AS revenue
  - aggregate: 100.00 * sum(revenue) FILTER (p_type LIKE 'PROMO%') / sum(revenue) AS promo_revenue
