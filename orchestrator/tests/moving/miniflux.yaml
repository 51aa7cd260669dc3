# Miniflux as its manual runs it, on an older PostgreSQL.
services:
  miniflux:
    image: devral-test-apps
    command: [miniflux]
    restart: unless-stopped
    ports: ["127.0.0.1::8080"]
    # A drill starts once every service is healthy.
    healthcheck: {test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8080"], interval: 1s, retries: 120}
    environment:
      DATABASE_URL: postgres://miniflux:secret@db/miniflux?sslmode=disable
      LISTEN_ADDR: 0.0.0.0:8080
      RUN_MIGRATIONS: "1"
      CREATE_ADMIN: "1"
      ADMIN_USERNAME: admin
      ADMIN_PASSWORD: test123
    depends_on:
      db: {condition: service_healthy}

  db:
    image: devral-test-postgres:older
    environment: {POSTGRES_USER: miniflux, POSTGRES_PASSWORD: secret}
    volumes:
      - miniflux-db:/var/lib/postgresql/data
      - ./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1], interval: 1s, retries: 60}

volumes:
  miniflux-db:
