# A project with an ordinary PostgreSQL. The store's image stands in for the official one, so that nothing is built.
services:
  db:
    image: devral-store:0.2.0
    entrypoint: [bash, /entrypoint]
    command: [postgres, -c, work_mem=6MB, -c, timezone=Europe/Kiev, -c, lock_timeout=5min]
    stop_signal: SIGINT
    environment:
      LANG: en_US.utf8
      PGDATA: /var/lib/devral/data
      PGHOST: /run/postgresql
      POSTGRES_PASSWORD: pa$$ss
    tmpfs: ["/run/postgresql:uid=10001"]
    ports: ["127.0.0.1::5432"]
    networks:
      default: {aliases: [pg]}
    volumes:
      # A volume with no name, as the official image's is when none is given.
      - /var/lib/devral
      - ./entrypoint:/entrypoint:ro
      - ./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1], interval: 1s, retries: 60}

  client:
    image: devral-store:0.2.0
    init: true
    command: [sleep, infinity]
    environment: {PGHOST: pg, PGPASSWORD: pa$$ss}
    healthcheck: {disable: true}
    depends_on:
      db: {condition: service_healthy}
