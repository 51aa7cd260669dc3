# Two store nodes: two copies, but the loss of either stops writes. Prefer witness.yaml.
#   docker compose -f compose.yaml -f compose/two-nodes.yaml up --wait

x-cluster: &cluster
  DEVRAL_NODES: store-1,store-2

services:
  gate: {environment: *cluster}
  store-1: {environment: *cluster}
  store-2: {environment: *cluster}
  store-3: {profiles: [unused]}
