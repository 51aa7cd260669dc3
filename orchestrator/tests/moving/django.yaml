# A Django site and its worker, as the user postgres in the database postgres.
x-app: &app
  image: devral-test-apps
  init: true
  restart: unless-stopped
  environment: {DJANGO_SETTINGS_MODULE: settings, PGHOST: postgres, PGUSER: postgres, PGPASSWORD: secret}
  volumes: ["./site:/srv:ro"]
  depends_on:
    postgres: {condition: service_healthy}

services:
  web:
    <<: *app
    command:
      - sh
      - -ec
      - |
        python3 -m django migrate
        python3 -m django migrate --database reports
        exec gunicorn --bind 0.0.0.0:8080 --threads 4 'django.core.wsgi:get_wsgi_application()'
    ports: ["127.0.0.1::8080"]
    # A drill starts once every service is healthy.
    healthcheck: {test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8080"], interval: 1s, retries: 120}

  worker:
    <<: *app
    command: [python3, worker.py]

  postgres:
    image: devral-test-postgres:current
    environment: {POSTGRES_PASSWORD: secret}
    volumes:
      - data:/var/lib/postgresql/data
      - ./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
      - ./reports.sql:/docker-entrypoint-initdb.d/reports.sql:ro
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1], interval: 1s, retries: 60}

volumes:
  data:
