# Patroni, etcd and HAProxy, laid out like devral's default stack. The benchmark sets the variables.

x-node: &node
  image: devral-bench-peers
  pull_policy: never
  command: [/peers/patroni-node, "${PROFILE:?}"]
  networks: [store]
  shm_size: 256m

x-secrets: &secrets
  PATRONI_SUPERUSER_PASSWORD: ${PASSWORD:?}
  PATRONI_REPLICATION_PASSWORD: ${PASSWORD:?}

services:
  node-1:
    <<: *node
    environment: {<<: *secrets, PATRONI_NAME: node-1}
    volumes: ["node-1:/data"]
  node-2:
    <<: *node
    environment: {<<: *secrets, PATRONI_NAME: node-2}
    volumes: ["node-2:/data"]
  node-3:
    <<: *node
    environment: {<<: *secrets, PATRONI_NAME: node-3}
    volumes: ["node-3:/data"]

  haproxy:
    image: devral-bench-peers
    pull_policy: never
    command: [haproxy, -f, /peers/haproxy-postgres.cfg]
    environment: [CHECK_UP, CHECK_DOWN, CHECK_FALL, CHECK_RISE]
    networks: [default, store]
    ports: ["127.0.0.1::5432"]
    depends_on: [node-1, node-2, node-3]

networks:
  store: {internal: true}

volumes:
  node-1:
  node-2:
  node-3:
