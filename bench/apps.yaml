# Django and Miniflux, on the network of a cluster that is up. The benchmark sets the variables.

x-app: &app
  image: devral-bench-apps
  pull_policy: never
  init: true
  ports: ["127.0.0.1::8080"]

services:
  django:
    <<: *app
    command:
      - sh
      - -ec
      - |
        python3 manage.py migrate
        python3 manage.py createsuperuser --no-input --username admin --email admin@example.com
        exec gunicorn --bind 0.0.0.0:8080 --threads 4 project.wsgi
    environment:
      PGHOST: ${FRONT:?}
      PGUSER: ${ROLE:?}
      PGPASSWORD: ${PASSWORD:?}
      PGDATABASE: ${ROLE:?}
      POOLED: ${POOLED:-}
      DJANGO_SUPERUSER_PASSWORD: ${PASSWORD:?}

  miniflux:
    <<: *app
    command: [miniflux]
    environment:
      # Behind a pool of transactions, lib/pq must send a statement and its parameters together.
      DATABASE_URL: postgres://${ROLE:?}:${PASSWORD:?}@${FRONT:?}/${ROLE:?}?sslmode=disable${POOLED:+&binary_parameters=yes}
      LISTEN_ADDR: 0.0.0.0:8080
      RUN_MIGRATIONS: "1"
      CREATE_ADMIN: "1"
      ADMIN_USERNAME: admin
      ADMIN_PASSWORD: ${PASSWORD:?}

networks:
  default:
    name: ${NETWORK:?}
    external: true
