# Miniflux and Django from Debian 13. The Django project is mounted at /srv.
ARG BASE_IMAGE=debian:13-slim
FROM ${BASE_IMAGE}
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        gunicorn libgdal36 miniflux python3-django python3-psycopg \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /srv
USER nobody
