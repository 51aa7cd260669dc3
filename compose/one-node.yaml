# One store node: no standby, so no takeover.
#   docker compose -f compose.yaml -f compose/one-node.yaml up --wait

x-cluster: &cluster
  DEVRAL_NODES: store-1

services:
  gate: {environment: *cluster}
  store-1: {environment: *cluster}
  store-2: {profiles: [unused]}
  store-3: {profiles: [unused]}
