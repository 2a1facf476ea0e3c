steps:
  - read: events
  - filter: type = 'click'
  - aggregate: count(*) AS n, sum(duration_ms) AS duration_ms
    by: device.country AS country
  - sort: country
