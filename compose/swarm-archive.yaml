# The archive of compose/archive.yaml, for Swarm, which reads no overlay of Compose's. See docs/archive.md.
#   docker stack deploy --compose-file compose/swarm.yaml --compose-file compose/swarm-archive.yaml devral
# The archiver runs on the host labelled devral.archive=true. With no settings its repository is a volume there.
version: "3.9"

services:
  archive:
    image: ${DEVRAL_REGISTRY:-}devral-store:0.2.0
    command: [devral-archive]
    labels: {devral.part: archive}
    environment:
      DEVRAL_TLS_DIR: /run/secrets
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
      - {type: tmpfs, target: /tmp}
      - {type: tmpfs, target: /dev/shm, tmpfs: {size: 268435456}}
    secrets:
      - ca.crt
      - tls.crt
      - tls.key
      - {source: control-token, target: /run/devral/store/control-token}
      - {source: superuser-password, target: /run/devral/store/superuser-password}
    # No restart would cure a repository that is out of reach.
    healthcheck: {disable: true}
    init: true
    read_only: true
    cap_drop: [ALL]
    logging:
      driver: json-file
      options: {max-size: 10m, max-file: "3"}
    deploy:
      endpoint_mode: dnsrr
      restart_policy: {condition: any, delay: 1s}
      update_config: {order: stop-first}
      placement: {constraints: [node.labels.devral.archive == true]}

volumes:
  store-archive:
  store-scratch:
