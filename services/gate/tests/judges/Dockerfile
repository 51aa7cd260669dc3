# Other projects' test suites, from Debian's source packages, and PgBouncer.
ARG BASE_IMAGE=debian:13-slim
FROM ${BASE_IMAGE}
WORKDIR /suites
RUN mkdir -p /etc/postgresql-common \
    && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf \
    && find /etc/apt -name '*.sources' -exec sed -i 's/^Types: deb$/Types: deb deb-src/' {} + \
    && find /etc/apt -name 'sources.list' -exec sed -i 'p; s/^deb /deb-src /' {} + \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-confold \
        dpkg-dev gcc libc6-dev libkrb5-dev libpq-dev libssl-dev pgbouncer postgresql-17 \
        python3-asyncpg python3-distro python3-django python3-psycopg python3-psycopg-pool python3-yaml \
    && apt-get download postgresql-server-dev-17 \
    && dpkg --extract postgresql-server-dev-17_*.deb / \
    && apt-get source postgresql-17 asyncpg python-django \
    && mv postgresql-17-*/src/test/regress postgresql-17-*/src/test/modules/libpq_pipeline . \
    && mkdir for-asyncpg && mv asyncpg-*/tests for-asyncpg/ \
    && mv python-django-*/tests for-django \
    && rm -rf postgresql-* asyncpg[-_]* python-django* /var/lib/apt/lists/*
ENV PATH=/usr/lib/postgresql/17/bin:$PATH LANG=C.UTF-8 PYTHONPATH=/judges PYTHONDONTWRITEBYTECODE=1
RUN headers='-I/usr/include/postgresql -I/usr/include/postgresql/17/server -D_GNU_SOURCE' libraries=/usr/lib/postgresql/17/lib \
    && gcc $headers -O1 -fPIC -shared -o regress/regress.so regress/regress.c \
    && cp $libraries/autoinc.so $libraries/refint.so regress/ \
    && gcc $headers -O1 -o libpq_pipeline/run libpq_pipeline/libpq_pipeline.c -L$libraries -lpgcommon -lpgport -lpq -lm \
    && dpkg-query --show postgresql-17 python3-asyncpg python3-django pgbouncer >versions
COPY *.py pgbouncer.ini /judges/
