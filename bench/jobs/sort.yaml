params: {out: null}
steps:
  - read: sort
  - sort: key
  - write: $out
