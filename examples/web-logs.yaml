# The ten routes with the highest error rate in each hour. Every host reads its own
# gzipped access logs, and only counts leave it.
name: web-logs
params: {logs: examples/data/logs/*.log.gz}
steps:
  - read: $logs
    format: text
    hosts: all
  - select: |
      unnest(regexp_extract(line, '\[(.+?)\] "\w+ ([^ ?]+)[^"]*" (\d{3})', ['time', 'path', 'status']))
  - filter: status <> ''
  - aggregate: count(*) AS requests, count(*) FILTER (status >= '500') AS errors
    by:
      - date_trunc('hour', strptime(time, '%d/%b/%Y:%H:%M:%S %z'))::TIMESTAMP AS hour
      - regexp_replace(path, '/\d+', '/:id', 'g') AS route
  - sql: |
      SELECT *, round(errors / requests, 2) AS error_rate
      FROM input
      QUALIFY row_number() OVER (PARTITION BY hour ORDER BY errors / requests DESC, route) <= 10
    by: hour
  - sort: hour, error_rate DESC, route
