params: {out: null}
steps:
  - read: sales.csv
  - filter: sale_date >= DATE '2024-01-01'
  - aggregate: sum(quantity) AS units, avg(price) AS avg_price, count(*) AS sales
    by: customer_id
  - write: $out
