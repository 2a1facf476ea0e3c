# How a job is cut into stages. `sluice explain examples/stages.yaml` shows three:
#
#   A[3] ==aggregate==> B[3] ---------join---------> G[3]
#   C[2] --select--> D[2] --union--> F[4] ==join====> G[3]
#   E[2] -------------------union--> F[4]
#
# ==> is a shuffle and --> is narrow. B is already partitioned as the join needs, so
# it is computed in the same stage as G.
name: stages
steps:
  - {id: A, range: 6, partitions: 3}
  - {id: B, aggregate: count(*) AS seen, by: n, partitions: 3}
  - {id: C, range: 3, partitions: 2}
  - {id: D, select: n + 4 AS n}
  - {id: E, range: 2, partitions: 2}
  - {id: F, union: [D, E]}
  - {id: G, from: B, join: F, by: n, partitions: 3, broadcast: false}
