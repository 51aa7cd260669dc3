# A continuous archive, from which any second can be restored. See docs/archive.md.
#   docker compose -f compose.yaml -f compose/archive.yaml up --wait archive
# With no settings it is kept in a volume of this host. No other container changes.

services:
  archive:
    image: devral-store:0.2.0${DEVRAL_EXTENSIONS:+-${COMPOSE_PROJECT_NAME}}
    profiles: !reset []
    pull_policy: never
    command: [devral-archive]
    labels: {devral.part: archive}
    environment:
      DEVRAL_ARCHIVE_S3_URL: ${DEVRAL_ARCHIVE_S3_URL:-}
      DEVRAL_ARCHIVE_S3_REGION: ${DEVRAL_ARCHIVE_S3_REGION:-}
      DEVRAL_ARCHIVE_S3_KEY: ${DEVRAL_ARCHIVE_S3_KEY:-}
      DEVRAL_ARCHIVE_S3_SECRET: ${DEVRAL_ARCHIVE_S3_SECRET:-}
      DEVRAL_ARCHIVE_PASSPHRASE: ${DEVRAL_ARCHIVE_PASSPHRASE:-}
      DEVRAL_ARCHIVE_INTERVAL: ${DEVRAL_ARCHIVE_INTERVAL:-}
      DEVRAL_ARCHIVE_BACKUP_EVERY: ${DEVRAL_ARCHIVE_BACKUP_EVERY:-}
      DEVRAL_ARCHIVE_BACKUP_RATE_MB: ${DEVRAL_ARCHIVE_BACKUP_RATE_MB:-}
      DEVRAL_ARCHIVE_VERIFY_EVERY: ${DEVRAL_ARCHIVE_VERIFY_EVERY:-}
      DEVRAL_ARCHIVE_RETENTION: ${DEVRAL_ARCHIVE_RETENTION:-}
      DEVRAL_ARCHIVE_BACKLOG_MB: ${DEVRAL_ARCHIVE_BACKLOG_MB:-}
    networks: [default, store]
    volumes:
      - ${DEVRAL_ARCHIVE_DIR:-store-archive}:/var/lib/devral-archive
      - store-scratch:/var/lib/devral
      - store-secrets:/run/devral/store:ro
    healthcheck:
      test: [CMD, devral-archive, probe, /readyz]
      interval: 3s
      start_period: 30s
    depends_on: [store-1]
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: [/tmp]
    shm_size: 256m
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    dns_opt: ["timeout:1", "attempts:1"]
    logging:
      driver: json-file
      options: {max-size: 10m, max-file: "3"}

volumes:
  store-archive:
  store-scratch:
