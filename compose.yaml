# The default stack. Change it with variables in a .env file beside this one (docs/settings.md),
# or with the overlays in compose/.

x-service: &service
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  dns_opt: ["timeout:1", "attempts:1"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-build: &build
  context: .
  dockerfile: compose/Dockerfile
  network: ${DEVRAL_BUILD_NETWORK:-default}
  args:
    BASE_IMAGE: ${DEVRAL_BASE_IMAGE:-debian:13-slim}
    RUST_IMAGE: ${DEVRAL_RUST_IMAGE:-rust:1.95-slim-trixie}
    EXTENSIONS: ${DEVRAL_EXTENSIONS:-}

x-cluster: &cluster
  DEVRAL_NODES: store-1,store-2,store-3
  DEVRAL_CONNECTION_LIMIT: ${DEVRAL_CONNECTION_LIMIT:-64}
  DEVRAL_HEARTBEAT_INTERVAL: ${DEVRAL_HEARTBEAT_INTERVAL:-}
  DEVRAL_HEARTBEAT_MISSES: ${DEVRAL_HEARTBEAT_MISSES:-}

x-node-settings: &node-settings
  <<: *cluster
  DEVRAL_APP_PASSWORD: ${DEVRAL_APP_PASSWORD:-}
  DEVRAL_DRAIN_TIMEOUT: ${DEVRAL_DRAIN_TIMEOUT:-}
  DEVRAL_LOCALE: ${DEVRAL_LOCALE:-}
  DEVRAL_POSTGRES_PARAMETERS: ${DEVRAL_POSTGRES_PARAMETERS:-}
  DEVRAL_SINGLE_COPY: ${DEVRAL_SINGLE_COPY:-}
  DEVRAL_UNSAFE_MODE: ${DEVRAL_UNSAFE_MODE:-}

x-node: &node
  <<: *service
  # An image with more extensions is this project's alone.
  image: &store-image devral-store:0.2.0${DEVRAL_EXTENSIONS:+-${COMPOSE_PROJECT_NAME}}
  pull_policy: never
  labels: {devral.part: store}
  networks: [store]
  tmpfs: [/tmp]
  shm_size: 256m
  stop_grace_period: 30s

services:
  distributor:
    <<: *service
    image: devral-distributor:0.2.0
    pull_policy: never
    build: {<<: *build, target: distributor}
    labels: {devral.part: distributor}
    environment:
      DEVRAL_UPSTREAM: ${DEVRAL_UPSTREAM:-replica:8080}
      DEVRAL_BALANCE: ${DEVRAL_BALANCE:-}
      DEVRAL_READY_CHECKS: ${DEVRAL_READY_CHECKS:-}
      DEVRAL_READY_PATH: ${DEVRAL_READY_PATH:-}
      DEVRAL_RETRIES: ${DEVRAL_RETRIES:-}
      DEVRAL_READY_HOST: ${DEVRAL_READY_HOST:-}
      DEVRAL_READY_INTERVAL: ${DEVRAL_READY_INTERVAL:-}
      DEVRAL_READY_TIMEOUT: ${DEVRAL_READY_TIMEOUT:-}
      DEVRAL_PRIVATE_PATHS: ${DEVRAL_PRIVATE_PATHS:-}
      DEVRAL_TRUST_FORWARDED: ${DEVRAL_TRUST_FORWARDED:-}
      DEVRAL_AFFINITY: ${DEVRAL_AFFINITY:-}
      DEVRAL_AFFINITY_KEY: ${DEVRAL_AFFINITY_KEY:-}
      DEVRAL_ACCESS_LOG: ${DEVRAL_ACCESS_LOG:-}
      DEVRAL_MAX_CLIENTS: ${DEVRAL_MAX_CLIENTS:-}
      DEVRAL_MAX_HEAD_BYTES: ${DEVRAL_MAX_HEAD_BYTES:-}
      DEVRAL_MAX_BODY_BYTES: ${DEVRAL_MAX_BODY_BYTES:-}
      DEVRAL_CLIENT_TIMEOUT: ${DEVRAL_CLIENT_TIMEOUT:-}
      DEVRAL_IDLE_TIMEOUT: ${DEVRAL_IDLE_TIMEOUT:-}
      DEVRAL_RESPONSE_TIMEOUT: ${DEVRAL_RESPONSE_TIMEOUT:-}
      DEVRAL_WEBSOCKET_TIMEOUT: ${DEVRAL_WEBSOCKET_TIMEOUT:-}
      DEVRAL_CONNECT_TIMEOUT: ${DEVRAL_CONNECT_TIMEOUT:-}
      DEVRAL_UPSTREAM_IDLE_TIMEOUT: ${DEVRAL_UPSTREAM_IDLE_TIMEOUT:-}
    ports: ["127.0.0.1:${DEVRAL_HTTP_PORT:-8080}:8080"]
    stop_grace_period: 30s
    depends_on: [replica]

  replica:
    <<: *service
    image: devral-replica:0.2.0
    pull_policy: never
    build: {<<: *build, target: replica}
    labels: {devral.part: replica, devral.database: gate}
    deploy:
      replicas: ${DEVRAL_REPLICAS:-2}
    environment:
      DATABASE_URL_FILE: /run/devral/app/url
      DEVRAL_POOL_SIZE: ${DEVRAL_POOL_SIZE:-8}
      DEVRAL_POOL_REFILL: ${DEVRAL_POOL_REFILL:-}
      DEVRAL_QUERY_DELAY: ${DEVRAL_QUERY_DELAY:-}
      DEVRAL_QUEUE_LIMIT: ${DEVRAL_QUEUE_LIMIT:-}
      DEVRAL_REQUEST_DEADLINE: ${DEVRAL_REQUEST_DEADLINE:-}
      DEVRAL_START_DELAY: ${DEVRAL_START_DELAY:-}
      DEVRAL_DRAIN_DELAY: ${DEVRAL_DRAIN_DELAY:-}
    volumes: ["app-secrets:/run/devral/app:ro"]
    stop_grace_period: 30s
    depends_on:
      gate: {condition: service_healthy}

  gate:
    <<: *service
    image: *store-image
    pull_policy: never
    command: [devral-gate]
    labels: {devral.part: gate}
    environment:
      <<: *cluster
      DEVRAL_CLIENT_LIMIT: ${DEVRAL_CLIENT_LIMIT:-}
      DEVRAL_QUEUE_TIMEOUT: ${DEVRAL_QUEUE_TIMEOUT:-}
      DEVRAL_HOLD_TIMEOUT: ${DEVRAL_HOLD_TIMEOUT:-}
      DEVRAL_MOVE_SESSIONS: ${DEVRAL_MOVE_SESSIONS:-}
      DEVRAL_RUN_AGAIN: ${DEVRAL_RUN_AGAIN:-}
      DEVRAL_SHUFFLE_BACKENDS: ${DEVRAL_SHUFFLE_BACKENDS:-}
      DEVRAL_UNSAFE_SESSIONS: ${DEVRAL_UNSAFE_SESSIONS:-}
    networks: [default, store]
    ports: ["127.0.0.1:${DEVRAL_DB_PORT:-6432}:5432"]
    volumes: ["gate:/var/lib/devral", "store-secrets:/run/devral/store:ro"]
    depends_on: [store-1]

  store-1:
    <<: *node
    build: {<<: *build, target: store}
    environment: {<<: *node-settings, DEVRAL_NODE: store-1}
    volumes:
      - store-1:/var/lib/devral
      - app-secrets:/run/devral/app
      - store-secrets:/run/devral/store
      # The first node creates the cluster.
      - ${DEVRAL_INIT_SCRIPTS:-no-scripts}:/docker-entrypoint-initdb.d:ro

  store-2:
    <<: *node
    environment: {<<: *node-settings, DEVRAL_NODE: store-2}
    volumes: ["store-2:/var/lib/devral", "app-secrets:/run/devral/app", "store-secrets:/run/devral/store"]

  store-3:
    <<: *node
    environment: {<<: *node-settings, DEVRAL_NODE: store-3}
    volumes: ["store-3:/var/lib/devral", "app-secrets:/run/devral/app", "store-secrets:/run/devral/store"]

  archive:
    # compose/archive.yaml fills this in and turns it on. It stands here so that other overlays can name it.
    image: *store-image
    profiles: [unused]

  prometheus:
    <<: *service
    image: devral-prometheus:0.2.0
    pull_policy: never
    build: {<<: *build, target: prometheus}
    labels: {devral.part: prometheus}
    environment:
      DEVRAL_ALERTMANAGER: ${DEVRAL_ALERTMANAGER:-}
      DEVRAL_APP_METRICS: ${DEVRAL_APP_METRICS:-}
    networks: [default, store]
    ports: ["127.0.0.1:${DEVRAL_PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["prometheus:/var/lib/devral"]

  # Anyone who reaches the port may look. There is no admin account, so there is no password.
  grafana:
    <<: *service
    image: grafana/grafana:12.3.1
    read_only: false
    labels: {devral.part: grafana}
    environment:
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      # Compose gives every container the proxy of Docker's client, which cannot reach Prometheus.
      NO_PROXY: prometheus
    ports: ["127.0.0.1:${DEVRAL_GRAFANA_PORT:-3000}:3000"]
    volumes:
      # `z` lets a container read them under SELinux.
      - ./grafana/provisioning:/etc/grafana/provisioning:ro,z
      - ./grafana/dashboards:/etc/grafana/dashboards:ro,z
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      start_period: 2m
    depends_on: [prometheus]

networks:
  store: {internal: true}

volumes:
  app-secrets:
  gate:
  no-scripts:
  prometheus:
  store-1:
  store-2:
  store-3:
  store-secrets:
