# Laid over compose.yaml: the gate and PgBouncer, each with 20 backends on the same primary.

services:
  gate:
    environment:
      DEVRAL_CONNECTION_LIMIT: 20
      DEVRAL_CLIENT_LIMIT: 10100
    depends_on: [pgbouncer]

  # The benchmark writes the two files, once it knows the primary.
  pgbouncer:
    image: devral-bench-peers
    pull_policy: never
    command: [sh, -c, "until [ -s /data/users ]; do sleep 0.2; done; exec pgbouncer /peers/pgbouncer-pooling.ini"]
    networks: [default, store]
