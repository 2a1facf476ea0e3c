steps:
  - id: customers
    read: customers
  - read: orders
  - join: customers
    by: customer_id
  - aggregate: count(*) AS n, sum(amount_cents) AS amount_cents
    by: nation
  - sort: nation
