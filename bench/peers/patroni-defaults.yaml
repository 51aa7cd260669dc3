# Patroni's own timers, and asynchronous replication. Rewind lets an old primary come back.
bootstrap:
  dcs:
    ttl: 30
    loop_wait: 10
    retry_timeout: 10
    postgresql:
      use_pg_rewind: true
