# Your own app in place of the sample replica (docs/own-app.md). It needs Compose 2.24 or later.
# In .env, set DEVRAL_APP_IMAGE, DEVRAL_APP_PASSWORD (letters and digits, since it goes into a URL)
# and, unless the app listens on 8080, DEVRAL_UPSTREAM=replica:PORT.
#   docker compose -f compose.yaml -f compose/own-app.yaml up --wait

services:
  distributor:
    environment:
      DEVRAL_READY_PATH: ${DEVRAL_READY_PATH:-/}

  replica: !override
    image: ${DEVRAL_APP_IMAGE:?name your app's image in .env}
    restart: unless-stopped
    deploy:
      replicas: ${DEVRAL_REPLICAS:-2}
    environment:
      DATABASE_URL: postgresql://app:${DEVRAL_APP_PASSWORD:?choose a password in .env}@gate:5432/app
      # Go's lib/pq insists on TLS unless it is told. The overlay tls.yaml, given later, changes this.
      # PGSSLMODE: disable
    labels:
      devral.database: gate
      # The most connections that one process opens. `devral check` says `unknown` without it.
      # devral.pool-size: "8"
    stop_grace_period: 30s
    logging:
      driver: json-file
      options: {max-size: 10m, max-file: "3"}
    depends_on:
      gate: {condition: service_healthy}

  prometheus:
    environment:
      DEVRAL_APP_METRICS: ${DEVRAL_APP_METRICS:-none}
