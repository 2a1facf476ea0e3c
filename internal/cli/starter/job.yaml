# Revenue by region. Try:
#
#   sluice run job.yaml
#   sluice run job.yaml -p since=2026-03-03 --format csv
#   sluice explain job.yaml
name: revenue-by-region
params:
  since: 2026-03-01
steps:
  - read: orders.csv
  - filter: day >= $since
  - aggregate: count(*) AS orders, round(sum(quantity * price), 2) AS revenue
    by: region
  - sort: revenue DESC
