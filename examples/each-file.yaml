# One task for each file, at most two at a time on a worker. A file that fails is
# listed in the job's status, and the rest go on.
name: each-file
params: {input: examples/data/documents}
steps:
  - read: $input
    format: files
  - run: gzip --test "$path" && printf '%s\t%s\n' "$path" "$(gzip -dc "$path" | wc -w)"
    each: row
    output: tsv
    columns: {path: VARCHAR, words: BIGINT}
    max_per_worker: 2
    retries: 0
    on_error: continue
  - aggregate: count(*) AS files, sum(words) AS words
