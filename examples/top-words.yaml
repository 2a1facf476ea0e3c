name: top-words
params: {input: examples/data/*.txt}
steps:
  - read: $input
  - select: unnest(regexp_extract_all(lower(line), '[\pL'']+')) AS word
  - aggregate: count(*) AS n
    by: word
  - sort: n DESC, word
  - limit: 20
