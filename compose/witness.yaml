# Two store nodes, and a witness that votes but holds no data. Survives the loss of any one.
#   docker compose -f compose.yaml -f compose/witness.yaml up --wait

x-cluster: &cluster
  DEVRAL_NODES: store-1,store-2
  DEVRAL_WITNESS: witness

services:
  gate: {environment: *cluster}
  store-1: {environment: *cluster}
  store-2: {environment: *cluster}
  store-3: {profiles: [unused]}
  witness:
    extends: {file: compose.yaml, service: store-2}
    labels: {devral.part: witness}
    environment: {<<: *cluster, DEVRAL_NODE: witness}
    volumes: ["witness:/var/lib/devral"]

volumes:
  witness:
