# Two apps that know nothing of devral, both from Debian 13.
ARG BASE_IMAGE=debian:13-slim
FROM ${BASE_IMAGE}
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        gunicorn miniflux python3-django python3-psycopg \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /srv
COPY databases.py /tmp/
RUN django-admin startproject project . && cat /tmp/databases.py >> project/settings.py
USER nobody
