# The stack on three Swarm hosts, labelled devral.store=1, 2 and 3. See docs/swarm.md.
#   devral certs secrets --passwords
#   docker stack deploy --compose-file compose/swarm.yaml devral
version: "3.9"

x-service: &service
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 30s
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-deploy: &deploy
  endpoint_mode: dnsrr
  restart_policy: {condition: any, delay: 1s}
  update_config: {parallelism: 1, order: stop-first}

# Swarm lists a task in DNS once it has been healthy, and kills one that turns unhealthy. No restart
# would cure a store without a primary, so a task that was ready once is never declared unhealthy.
x-ready-once: &ready-once
  interval: 2s
  timeout: 5s
  retries: 1000000000

x-cluster: &cluster
  DEVRAL_NODES: store-1,store-2,store-3
  DEVRAL_CONNECTION_LIMIT: ${DEVRAL_CONNECTION_LIMIT:-64}
  DEVRAL_HEARTBEAT_INTERVAL: ${DEVRAL_HEARTBEAT_INTERVAL:-}
  DEVRAL_HEARTBEAT_MISSES: ${DEVRAL_HEARTBEAT_MISSES:-}
  DEVRAL_TLS_DIR: /run/secrets

x-node-settings: &node-settings
  <<: *cluster
  DEVRAL_DRAIN_TIMEOUT: ${DEVRAL_DRAIN_TIMEOUT:-}
  DEVRAL_LOCALE: ${DEVRAL_LOCALE:-}
  DEVRAL_POSTGRES_PARAMETERS: ${DEVRAL_POSTGRES_PARAMETERS:-}

x-node: &node
  <<: *service
  image: ${DEVRAL_REGISTRY:-}devral-store:0.2.0
  labels: {devral.part: store}
  networks: [store]
  # Nodes must find each other in DNS before any of them is ready.
  healthcheck: {disable: true}
  volumes:
    - store:/var/lib/devral
    - {type: tmpfs, target: /tmp}
    - {type: tmpfs, target: /dev/shm, tmpfs: {size: 268435456}}
  secrets:
    - ca.crt
    - tls.crt
    - tls.key
    - {source: password, target: /run/devral/app/password}
    - {source: url, target: /run/devral/app/url}
    - {source: control-token, target: /run/devral/store/control-token}
    - {source: superuser-password, target: /run/devral/store/superuser-password}
    - {source: replication-password, target: /run/devral/store/replication-password}

services:
  distributor:
    <<: *service
    image: ${DEVRAL_REGISTRY:-}devral-distributor:0.2.0
    labels: {devral.part: distributor}
    environment:
      DEVRAL_UPSTREAM: replica:8080
      DEVRAL_AFFINITY: ${DEVRAL_AFFINITY:-}
      DEVRAL_AFFINITY_KEY: ${DEVRAL_AFFINITY_KEY:-}
      DEVRAL_ACCESS_LOG: ${DEVRAL_ACCESS_LOG:-}
      DEVRAL_TRUST_FORWARDED: ${DEVRAL_TRUST_FORWARDED:-}
    healthcheck: *ready-once
    ports:
      - {mode: host, target: 8080, published: "${DEVRAL_HTTP_PORT:-8080}"}
    deploy: {<<: *deploy, mode: global}

  replica:
    <<: *service
    image: ${DEVRAL_REGISTRY:-}devral-replica:0.2.0
    labels: {devral.part: replica, devral.database: gate}
    environment:
      DATABASE_URL_FILE: /run/secrets/url
      PGSSLROOTCERT: /run/secrets/ca.crt
      DEVRAL_POOL_SIZE: ${DEVRAL_POOL_SIZE:-8}
      DEVRAL_REQUEST_DEADLINE: ${DEVRAL_REQUEST_DEADLINE:-}
    secrets: [ca.crt, url]
    healthcheck: *ready-once
    deploy:
      <<: *deploy
      replicas: ${DEVRAL_REPLICAS:-3}
      placement:
        preferences: [{spread: node.labels.devral.store}]

  gate:
    <<: *service
    image: ${DEVRAL_REGISTRY:-}devral-store:0.2.0
    command: [devral-gate]
    labels: {devral.part: gate}
    environment:
      <<: *cluster
      DEVRAL_CLIENT_LIMIT: ${DEVRAL_CLIENT_LIMIT:-}
      DEVRAL_QUEUE_TIMEOUT: ${DEVRAL_QUEUE_TIMEOUT:-}
      DEVRAL_HOLD_TIMEOUT: ${DEVRAL_HOLD_TIMEOUT:-}
      DEVRAL_MOVE_SESSIONS: ${DEVRAL_MOVE_SESSIONS:-}
      DEVRAL_RUN_AGAIN: ${DEVRAL_RUN_AGAIN:-}
    networks: [default, store]
    volumes: ["gate:/var/lib/devral"]
    secrets:
      - ca.crt
      - tls.crt
      - tls.key
      - {source: control-token, target: /run/devral/store/control-token}
    healthcheck: *ready-once
    ports:
      - {mode: host, target: 5432, published: "${DEVRAL_DB_PORT:-6432}"}
    deploy: {<<: *deploy, mode: global}

  store-1:
    <<: *node
    environment: {<<: *node-settings, DEVRAL_NODE: store-1}
    deploy: {<<: *deploy, placement: {constraints: [node.labels.devral.store == 1]}}

  store-2:
    <<: *node
    environment: {<<: *node-settings, DEVRAL_NODE: store-2}
    deploy: {<<: *deploy, placement: {constraints: [node.labels.devral.store == 2]}}

  store-3:
    <<: *node
    environment: {<<: *node-settings, DEVRAL_NODE: store-3}
    deploy: {<<: *deploy, placement: {constraints: [node.labels.devral.store == 3]}}

  # It has no login and Swarm publishes on every address, so it has no port until you give it one.
  prometheus:
    <<: *service
    image: ${DEVRAL_REGISTRY:-}devral-prometheus:0.2.0
    labels: {devral.part: prometheus}
    environment:
      DEVRAL_ALERTMANAGER: ${DEVRAL_ALERTMANAGER:-}
      DEVRAL_APP_METRICS: ${DEVRAL_APP_METRICS:-}
    networks: [default, store]
    volumes: ["prometheus:/var/lib/devral"]
    deploy: *deploy

networks:
  default: {driver: overlay}
  store: {driver: overlay, internal: true}

# Each host has its own.
volumes:
  gate:
  prometheus:
  store:

secrets:
  ca.crt: {file: "${DEVRAL_SECRETS_DIR:-../secrets}/ca.crt"}
  tls.crt: {file: "${DEVRAL_SECRETS_DIR:-../secrets}/tls.crt"}
  tls.key: {file: "${DEVRAL_SECRETS_DIR:-../secrets}/tls.key"}
  password: {file: "${DEVRAL_SECRETS_DIR:-../secrets}/password"}
  url: {file: "${DEVRAL_SECRETS_DIR:-../secrets}/url"}
  control-token: {file: "${DEVRAL_SECRETS_DIR:-../secrets}/control-token"}
  superuser-password: {file: "${DEVRAL_SECRETS_DIR:-../secrets}/superuser-password"}
  replication-password: {file: "${DEVRAL_SECRETS_DIR:-../secrets}/replication-password"}
