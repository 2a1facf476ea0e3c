# Half of all orders belong to one customer.
steps:
  - id: customers
    read: customers
  - read: orders
  - select: if(order_id % 2 = 0, 7, customer_id) AS customer_id, amount_cents
  - join: customers
    by: customer_id
    broadcast: false
  - aggregate: count(*) AS n, sum(amount_cents) AS amount_cents
    by: nation
  - sort: nation
