# The four clients and their judge. Every driver is Debian's.
ARG BASE_IMAGE=debian:13-slim

FROM ${BASE_IMAGE} AS compilers
RUN mkdir -p /usr/share/man/man1 && apt-get update && apt-get install -y --no-install-recommends \
    default-jdk-headless golang-go golang-github-lib-pq-dev
WORKDIR /src
COPY pq_client.go .
RUN CGO_ENABLED=0 GO111MODULE=off GOPATH=/usr/share/gocode go build -o /out/pq_client pq_client.go \
    && dpkg-query --show golang-github-lib-pq-dev >/out/versions
COPY JdbcClient.java .
RUN javac -d /out JdbcClient.java

FROM ${BASE_IMAGE}
RUN mkdir -p /usr/share/man/man1 && apt-get update && apt-get install -y --no-install-recommends \
    python3-psycopg python3-asyncpg default-jre-headless libpostgresql-jdbc-java \
    && rm -r /var/lib/apt/lists/*
WORKDIR /clients
COPY --from=compilers /out .
RUN dpkg-query --show python3-psycopg python3-asyncpg libpostgresql-jdbc-java >>versions
COPY *.py ./
