steps:
  - range: 1000000
    partitions: 1000
  - repartition: 1000
    by: n
  - aggregate: count(*) AS n
