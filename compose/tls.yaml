# TLS on one host, for the default three nodes: from clients to the gate, and between all parts of the store.
# It is for a new store: one that has run without TLS does not start with it.
#   devral certs secrets
#   docker compose -f compose.yaml -f compose/tls.yaml up --wait

x-tls: &tls
  environment:
    DEVRAL_TLS_DIR: /run/secrets
  secrets: [ca.crt, tls.crt, tls.key]

services:
  replica:
    environment:
      PGSSLMODE: require
      PGSSLROOTCERT: /run/secrets/ca.crt
    secrets: [ca.crt]
  gate: *tls
  store-1: *tls
  store-2: *tls
  store-3: *tls
  archive: *tls

secrets:
  ca.crt: {file: "${DEVRAL_SECRETS_DIR:-./secrets}/ca.crt"}
  tls.crt: {file: "${DEVRAL_SECRETS_DIR:-./secrets}/tls.crt"}
  tls.key: {file: "${DEVRAL_SECRETS_DIR:-./secrets}/tls.key"}
