# One target for each image. Build from the project's root:
#   docker build -f compose/Dockerfile --target store .
ARG BASE_IMAGE=debian:13-slim
ARG RUST_IMAGE=rust:1.95-slim-trixie

# Drills run this beside a container, to cut its network, signal its processes or give it a disk.
FROM ${BASE_IMAGE} AS toolbox
RUN apt-get update \
    && apt-get install -y --no-install-recommends e2fsprogs iproute2 nftables procps socat \
    && rm -rf /var/lib/apt/lists/*

# A new volume takes its owner from the folder that it is first mounted on.
FROM ${BASE_IMAGE} AS runtime
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp devral \
    && install -d -o devral -g devral /var/lib/devral /var/lib/devral-archive /run/devral/app /run/devral/store
# The lookup of a stopped container's name must not hang.
ENV RES_OPTIONS="timeout:1 attempts:1"

FROM runtime AS prometheus
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl prometheus promtool \
    && rm -rf /var/lib/apt/lists/*
COPY compose/prometheus/ /etc/prometheus/
RUN chmod -R a+rX /etc/prometheus
USER 10001
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s \
    CMD ["curl", "-fsS", "--noproxy", "*", "http://127.0.0.1:9090/-/ready"]
ENTRYPOINT ["bash", "/etc/prometheus/start"]

FROM runtime AS https
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates caddy curl \
    && rm -rf /var/lib/apt/lists/*
COPY compose/https/ /etc/caddy/
RUN chmod -R a+rX /etc/caddy
USER 10001
HEALTHCHECK --interval=3s --timeout=5s --start-period=2m \
    CMD ["bash", "/etc/caddy/start", "probe"]
CMD ["bash", "/etc/caddy/start"]

# The JIT compiler is most of PostgreSQL's size, and the manager leaves it off.
FROM runtime AS postgres
RUN mkdir -p /etc/postgresql-common \
    && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        -o Dpkg::Options::=--force-confold etcd-server postgresql-17 postgresql-17-pgvector \
        ca-certificates locales-all pgbackrest tzdata-legacy xz-utils zstd \
    && rm -rf /var/lib/apt/lists/* /usr/lib/*/libLLVM* /usr/lib/*/libz3* /usr/lib/llvm-* \
        /usr/lib/postgresql/17/lib/bitcode /usr/lib/postgresql/17/lib/llvmjit* \
        /etc/pgbackrest.conf /etc/ssl/private/ssl-cert-snakeoil.key /etc/ssl/certs/ssl-cert-snakeoil.pem
ENV PATH=/usr/lib/postgresql/17/bin:$PATH LANG=C.UTF-8 \
    PGHOST=/tmp PGUSER=postgres PGDATABASE=postgres

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY bench/Cargo.toml bench/
COPY orchestrator/Cargo.toml orchestrator/
COPY crates crates
COPY services services
RUN cargo build --profile service --locked \
        -p devral-archive -p devral-distributor -p devral-gate -p devral-replica -p devral-store \
    && mkdir /out \
    && for part in archive distributor gate replica store; do mv "target/service/devral-$part" /out; done \
    && rm -rf target

# Only the headers are taken from PostgreSQL's development package, which would bring a second compiler.
FROM ${RUST_IMAGE} AS module
WORKDIR /src
RUN apt-get update \
    && apt-get install -y --no-install-recommends libkrb5-dev libssl-dev make \
    && apt-get download postgresql-server-dev-17 \
    && dpkg --extract postgresql-server-dev-17_*.deb /
COPY services/module .
RUN make

FROM runtime AS distributor
COPY --from=build /out/devral-distributor /usr/local/bin/
USER 10001
HEALTHCHECK --interval=3s --timeout=5s --start-period=2m \
    CMD ["devral-distributor", "probe", "/readyz"]
CMD ["devral-distributor"]

FROM runtime AS replica
COPY --from=build /out/devral-replica /usr/local/bin/
USER 10001
HEALTHCHECK --interval=3s --timeout=5s --start-period=2m \
    CMD ["devral-replica", "probe", "/readyz"]
CMD ["devral-replica"]

FROM postgres AS store
ARG EXTENSIONS
COPY compose/add-extensions /usr/local/sbin/
RUN bash /usr/local/sbin/add-extensions "$EXTENSIONS"
# pgBackRest takes this for ssh.
RUN printf '#!/bin/sh\nexec devral-archive tunnel -- "$@"\n' >/usr/local/bin/devral-tunnel \
    && chmod 755 /usr/local/bin/devral-tunnel
COPY --from=module /src/devral.so /usr/lib/postgresql/17/lib/
COPY --from=build /out/devral-store /out/devral-gate /out/devral-archive /usr/local/bin/
USER 10001
HEALTHCHECK --interval=3s --timeout=5s --start-period=10m \
    CMD ["devral-store", "probe", "/readyz"]
CMD ["devral-store"]
