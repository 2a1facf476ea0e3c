steps:
  - read: orders
  - call: with_tax
  - aggregate: count(*) AS n, sum(amount_cents) AS amount_cents
    by: status
  - sort: status
