params: {input: null}
steps:
  - read: $input
  - aggregate: count(*) AS n, sum(amount) AS amount
