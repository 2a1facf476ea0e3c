# A Python script between two shuffles: gather each product's reviews, score them,
# and average the scores by category.
name: python-script
steps:
  - read: examples/data/reviews.csv
  - aggregate: list(text) AS reviews
    by: category, product
  - run: [python3, examples/score.py]
    files: examples/score.py
    output: jsonl
    columns: {category: VARCHAR, product: VARCHAR, score: DOUBLE}
  - aggregate: avg(score) AS score, arg_max(product, score) AS best
    by: category
  - sort: category
