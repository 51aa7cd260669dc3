# Laid over patroni.yaml: PgBouncer in front of HAProxy.

services:
  pgbouncer:
    image: devral-bench-peers
    pull_policy: never
    command:
      - sh
      - -ec
      - |
        printf '"postgres" "%s"\n' "$$PASSWORD" > /data/users
        exec pgbouncer /peers/pgbouncer.ini
    environment: [PASSWORD]
    ports: ["127.0.0.1::5432"]
    depends_on: [haproxy]
