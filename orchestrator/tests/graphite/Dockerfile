# Graphite's web app, a Django project, as Debian packages it. Only its settings file is ours.
ARG BASE_IMAGE=debian:13-slim
FROM ${BASE_IMAGE}
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        graphite-web gunicorn python3-dj-database-url python3-psycopg2 \
    && rm -rf /var/lib/apt/lists/*
RUN printf '%s\n' \
    'import dj_database_url' \
    'DATABASES = {"default": dj_database_url.config()}' \
    'SECRET_KEY = "for this test only"' \
    'TIME_ZONE = "UTC"' \
    >> /etc/graphite/local_settings.py
USER _graphite
CMD ["gunicorn", "--bind=0.0.0.0:8000", "--workers=2", "graphite.wsgi"]
