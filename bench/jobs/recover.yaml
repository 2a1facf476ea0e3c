# The window makes each reducer sort its rows, and the sum makes that matter.
steps:
  - range: 40000000
    partitions: 16
  - repartition: 20
    by: n
  - sql: SELECT row_number() OVER (PARTITION BY n ORDER BY n DESC) AS one FROM input
    by: n
  - aggregate: sum(one) AS n
