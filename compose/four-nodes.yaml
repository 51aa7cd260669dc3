# Four store nodes. They survive the loss of one, as three do.
#   docker compose -f compose.yaml -f compose/four-nodes.yaml up --wait

x-cluster: &cluster
  DEVRAL_NODES: store-1,store-2,store-3,store-4

services:
  gate: {environment: *cluster}
  store-1: {environment: *cluster}
  store-2: {environment: *cluster}
  store-3: {environment: *cluster}
  store-4:
    extends: {file: compose.yaml, service: store-2}
    environment: {<<: *cluster, DEVRAL_NODE: store-4}
    volumes: ["store-4:/var/lib/devral"]

volumes:
  store-4:
