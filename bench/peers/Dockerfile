# The peers and the load generators, all from Debian 13.
ARG BASE_IMAGE=debian:13-slim
FROM ${BASE_IMAGE}
RUN mkdir -p /etc/postgresql-common \
    && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        -o Dpkg::Options::=--force-confold \
        curl etcd-server haproxy nginx patroni pgbouncer postgresql-17 python3-etcd tini wrk \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o postgres -g postgres /data \
    && head -c 1048576 /dev/urandom > /srv/large
ENV PATH=/usr/lib/postgresql/17/bin:$PATH LANG=C.UTF-8 RES_OPTIONS="timeout:1 attempts:1"
COPY . /peers/
USER postgres
ENTRYPOINT ["tini", "--"]
