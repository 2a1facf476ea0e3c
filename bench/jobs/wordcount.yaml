params: {input: text}
steps:
  - read: $input
  - select: unnest(string_split(line, ' ')) AS word
  - aggregate: count(*) AS n
    by: word
  - sort: n DESC, word
  - limit: 20
