# PostgreSQL containers that behave as the official image does, for the tests of `import` and `adopt`.
ARG BASE_IMAGE=debian:13-slim

FROM ${BASE_IMAGE} AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates locales \
    && localedef -i en_US -f UTF-8 en_US.UTF-8 \
    && useradd --uid 999 --user-group --home-dir /var/lib/postgresql postgres \
    && install -d -o postgres -g postgres /var/lib/postgresql/data /var/run/postgresql
ENV LANG=en_US.utf8 PGDATA=/var/lib/postgresql/data
VOLUME /var/lib/postgresql/data
STOPSIGNAL SIGINT
ENTRYPOINT ["bash", "/entrypoint"]
CMD ["postgres"]

# Debian's PostgreSQL 17, with pgvector and PostGIS.
FROM base AS current
RUN mkdir -p /etc/postgresql-common \
    && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        -o Dpkg::Options::=--force-confold postgresql-17 postgresql-17-pgvector postgresql-17-postgis-3
ENV PATH=/usr/lib/postgresql/17/bin:$PATH
COPY entrypoint /
USER postgres

# conda-forge's PostgreSQL 13, which stores passwords as MD5. The test puts micromamba in the context.
FROM base AS older
COPY micromamba /usr/local/bin/
RUN micromamba create --quiet --yes --prefix /opt/postgresql --channel conda-forge postgresql=13 \
    && micromamba clean --all --yes
ENV PATH=/opt/postgresql/bin:$PATH
COPY entrypoint /
USER postgres
