# An ordinary server beside the stack, for scripts/bench-import.
services:
  source:
    image: devral-store:0.2.0
    pull_policy: never
    networks: [store]
    environment: {PGDATA: /var/lib/devral/data}
    volumes: [/var/lib/devral]
    shm_size: 256m
    command:
      - sh
      - -ec
      - |
        initdb --no-sync --username=postgres --locale=en_US.UTF-8
        echo 'host all all all trust' >>"$$PGDATA/pg_hba.conf"
        exec postgres -k /tmp -h '*' -c jit=off
    healthcheck: {test: [CMD, pg_isready], interval: 1s, retries: 60}
