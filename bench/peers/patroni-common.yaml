scope: bench
restapi:
  listen: 0.0.0.0:8008
etcd3:
  host: 127.0.0.1:2379
bootstrap:
  initdb: [data-checksums, {encoding: UTF8}]
postgresql:
  listen: 0.0.0.0:5432
  data_dir: /data/postgres
  pgpass: /data/pgpass
  authentication:
    superuser: {username: postgres}
    replication: {username: replicator}
  parameters:
    jit: "off"
    unix_socket_directories: /tmp
  pg_hba:
    - local all all trust
    - host all all all scram-sha-256
    - host replication replicator all scram-sha-256
