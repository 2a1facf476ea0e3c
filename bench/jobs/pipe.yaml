steps:
  - read: text
  - run: tr a-z A-Z
  - aggregate: count(*) AS n, count(*) FILTER (line >= 'M') AS late
