# For `promtool test rules`. Each alert has a near miss for two minutes, and then its condition.
rule_files: [alerts.yml]
evaluation_interval: 2s

tests:
  - name: a takeover of ten seconds is no alert; a lasting gap is
    interval: 10s
    input_series:
      - {series: 'devral_gate_has_primary', values: 1x10 0 1 0x12}
    alert_rule_test:
      - {alertname: NoPrimary, eval_time: 118s}
      - alertname: NoPrimary
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No node takes writes. `devral status` says why."
              runbook_url: docs/runbook.md#noprimary

  - name: one ready replica is enough, and ten seconds with none is no alert
    interval: 10s
    input_series:
      - {series: 'devral_distributor_upstreams{state="ready",instance="a"}', values: 1x10 0 1 0x12}
      - {series: 'devral_distributor_upstreams{state="unready",instance="a"}', values: 0x25}
    alert_rule_test:
      - {alertname: NoReadyReplica, eval_time: 118s}
      - alertname: NoReadyReplica
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, state: ready, instance: a}
            exp_annotations:
              summary: "The distributor at a has no ready replica."
              runbook_url: docs/runbook.md#noreadyreplica

  - name: one distributor of two is enough, and the last is missed long after it has left DNS
    interval: 10s
    input_series:
      - {series: 'up{job="distributor",instance="a"}', values: 1x3 0 stale}
      - {series: 'up{job="distributor",instance="b"}', values: 1x12 stale}
    alert_rule_test:
      - {alertname: NoDistributor, eval_time: 118s}
      - alertname: NoDistributor
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No distributor answers, so the site is down."
              runbook_url: docs/runbook.md#nodistributor

  - name: a stack that never had a distributor has no site to be down
    input_series:
      - {series: 'up{job="gate"}', values: 1x5}
    alert_rule_test:
      - {alertname: NoDistributor, eval_time: 4m}
      - {alertname: NoReadyReplica, eval_time: 4m}
      - {alertname: HighErrorRate, eval_time: 4m}

  - name: four errors in a hundred are no alert, and ten are
    interval: 10s
    input_series:
      - {series: 'devral_distributor_requests_total{code="2xx"}', values: 0+96x24 2394+90x24}
      - {series: 'devral_distributor_requests_total{code="5xx"}', values: 0+4x24 106+10x24}
    alert_rule_test:
      - {alertname: HighErrorRate, eval_time: 4m}
      - alertname: HighErrorRate
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "10% of responses are 5xx."
              runbook_url: docs/runbook.md#higherrorrate

  - name: neither one burst of errors nor one error a minute on a quiet site is an alert
    interval: 10s
    input_series:
      - {series: 'devral_distributor_requests_total{code="2xx"}', values: 0x36}
      - {series: 'devral_distributor_requests_total{code="5xx"}', values: 0x2 900x11 901x5 902x5 903x5 904x5}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="HighErrorRate", alertstate="firing"}[6m])
        eval_time: 6m
        exp_samples: []

  - name: one node at two addresses is one primary
    interval: 10s
    input_series:
      - {series: 'devral_store_role{node="store-1",role="primary",instance="a"}', values: 1x25}
      - {series: 'devral_store_role{node="store-1",role="primary",instance="b"}', values: 1x25}
      - {series: 'devral_store_role{node="store-2",role="primary"}', values: 0x12 1x12}
    alert_rule_test:
      - {alertname: TwoPrimaries, eval_time: 118s}
      - alertname: TwoPrimaries
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "2 nodes claim to be the primary."
              runbook_url: docs/runbook.md#twoprimaries

  - name: two copies are enough
    interval: 10s
    input_series:
      - {series: 'devral_store_copies{instance="store-1"}', values: 2x12 1x12}
      - {series: 'devral_store_copies{instance="store-2"}', values: 0x25}
    alert_rule_test:
      - {alertname: WritesOnOneCopy, eval_time: 118s}
      - alertname: WritesOnOneCopy
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Writes are acknowledged with one copy, so losing the primary's disk would lose them."
              runbook_url: docs/runbook.md#writesononecopy

  - name: four of five voters leave one spare, and three do not
    interval: 10s
    input_series:
      - {series: 'devral_store_voters', values: 5x25}
      - {series: 'devral_store_voters_reachable', values: 4x12 3x12}
    alert_rule_test:
      - {alertname: NoSpareVoter, eval_time: 118s}
      - alertname: NoSpareVoter
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The store cannot lose another node and keep its majority."
              runbook_url: docs/runbook.md#nosparevoter

  - name: pools that just fill the limit fit
    interval: 10s
    input_series:
      - {series: 'devral_gate_connection_limit', values: 16x25}
      - {series: 'devral_replica_pool_size{instance="a"}', values: 8x25}
      - {series: 'devral_replica_pool_size{instance="b"}', values: 8x12 9x12}
    alert_rule_test:
      - {alertname: BudgetExceeded, eval_time: 118s}
      - alertname: BudgetExceeded
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Replicas x pool is 17, which is over the connection limit."
              runbook_url: docs/runbook.md#budgetexceeded

  - name: old rejections are past, and one new one is not
    interval: 10s
    input_series:
      - {series: 'devral_gate_rejections_total', values: 7x12 8x12}
    alert_rule_test:
      - {alertname: ConnectionsRejected, eval_time: 118s}
      - alertname: ConnectionsRejected
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The gate refused connections in the last 5 minutes."
              runbook_url: docs/runbook.md#connectionsrejected

  - name: an empty pool counts once the warm-up has ended
    interval: 10s
    input_series:
      - {series: 'devral_replica_pool_open{instance="a"}', values: 0x25}
      - {series: 'devral_replica_pool_warmed{instance="a"}', values: 0x12 1x12}
    alert_rule_test:
      - {alertname: ReplicaPoolEmpty, eval_time: 118s}
      - alertname: ReplicaPoolEmpty
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "Replica a is up and has no connection to the store."
              runbook_url: docs/runbook.md#replicapoolempty

  - name: lag counts above 64 MiB
    interval: 10s
    input_series:
      - {series: 'devral_store_replication_lag_bytes{standby="store-2"}', values: 67108864x12 134217728x12}
    alert_rule_test:
      - {alertname: ReplicationLag, eval_time: 118s}
      - alertname: ReplicationLag
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, standby: store-2}
            exp_annotations:
              summary: "store-2 is 128MiB behind the primary."
              runbook_url: docs/runbook.md#replicationlag

  - name: replay lag counts above 10 s
    interval: 10s
    input_series:
      - {series: 'devral_store_replay_lag_seconds{standby="store-2"}', values: 10x12 50x12}
    alert_rule_test:
      - {alertname: ReplayLag, eval_time: 118s}
      - alertname: ReplayLag
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, standby: store-2}
            exp_annotations:
              summary: "A takeover that needs store-2 would wait 50s for its replay."
              runbook_url: docs/runbook.md#replaylag

  - name: a queue that empties now and then is no alert
    interval: 10s
    input_series:
      - {series: 'devral_gate_waiting_clients', values: 0 9x3 0 9x3 0 9x1 0 9x12}
      - {series: 'devral_gate_queue_refusals_total', values: 0x25}
    alert_rule_test:
      - {alertname: BackendsExhausted, eval_time: 118s}
      - alertname: BackendsExhausted
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Clients have queued for a backend for a whole minute, or were refused one. `devral status` says who holds them."
              runbook_url: docs/runbook.md#backendsexhausted

  - name: a quarter of the shared backends is left for the rest
    interval: 10s
    input_series:
      - {series: 'devral_gate_pinned_sessions{reason="listen",role="app",address="10.0.0.7"}', values: 15x12 16x12}
      - {series: 'devral_gate_backend_limit', values: 20x25}
      - {series: 'devral_gate_connection_limit', values: 2000x25}
    alert_rule_test:
      - {alertname: BackendsPinned, eval_time: 118s}
      - alertname: BackendsPinned
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, reason: listen, role: app, address: 10.0.0.7}
            exp_annotations:
              summary: "Over three quarters of the backends are pinned: 16 by listen, of role app at 10.0.0.7."
              runbook_url: docs/runbook.md#backendspinned

  - name: a volume is nearly full with under a tenth free
    interval: 10s
    input_series:
      - {series: 'devral_store_volume_size_bytes{instance="store-1"}', values: 100x25}
      - {series: 'devral_store_volume_free_bytes{instance="store-1"}', values: 10x12 9x12}
    alert_rule_test:
      - {alertname: StoreVolumeNearlyFull, eval_time: 118s}
      - alertname: StoreVolumeNearlyFull
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, instance: store-1}
            exp_annotations:
              summary: "The volume of store-1 has 9% free."
              runbook_url: docs/runbook.md#storevolumenearlyfull

  - name: an archive may be a minute behind
    interval: 10s
    input_series:
      - {series: 'devral_archive_lag_seconds', values: 60x12 90x12}
    alert_rule_test:
      - {alertname: ArchiveLag, eval_time: 118s}
      - alertname: ArchiveLag
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The archive lacks the writes of the last 1m 30s. `devral status` says why."
              runbook_url: docs/runbook.md#archivelag

  - name: the archiver's trouble in a takeover is no alert
    interval: 10s
    input_series:
      - {series: 'devral_archive_failing', values: 0x6 1x3 0 0 1x12}
    alert_rule_test:
      - {alertname: ArchiveFailing, eval_time: 118s}
      - alertname: ArchiveFailing
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The archiver cannot do all of its work. `devral status` says what."
              runbook_url: docs/runbook.md#archivefailing

  - name: a base backup is old at twice its interval
    interval: 10s
    input_series:
      - {series: 'devral_archive_backup_interval_seconds', values: 3600x25}
      - {series: 'devral_archive_backup_age_seconds', values: 7200x12 7260x12}
    alert_rule_test:
      - {alertname: ArchiveBackupOld, eval_time: 118s}
      - alertname: ArchiveBackupOld
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The last base backup is 2h 1m 0s old."
              runbook_url: docs/runbook.md#archivebackupold

  - name: a test restore is overdue at twice its interval
    interval: 10s
    input_series:
      - {series: 'devral_archive_verify_interval_seconds', values: 3600x25}
      - {series: 'devral_archive_verify_age_seconds', values: 7200x12 7260x12}
    alert_rule_test:
      - {alertname: ArchiveUnverified, eval_time: 118s}
      - alertname: ArchiveUnverified
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No test restore has passed for 2h 1m 0s."
              runbook_url: docs/runbook.md#archiveunverified

  - name: one failed test restore is an alert
    interval: 10s
    input_series:
      - {series: 'devral_archive_verify_failed', values: 0x12 1x12}
    alert_rule_test:
      - {alertname: ArchiveVerifyFailed, eval_time: 118s}
      - alertname: ArchiveVerifyFailed
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The last test restore failed. `devral archive` says why."
              runbook_url: docs/runbook.md#archiveverifyfailed

  - name: a hole is an alert
    interval: 10s
    input_series:
      - {series: 'devral_archive_recent_hole', values: 0x12 1x12}
    alert_rule_test:
      - {alertname: ArchiveHole, eval_time: 118s}
      - alertname: ArchiveHole
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Some times of the last day cannot be restored. `devral archive` shows which."
              runbook_url: docs/runbook.md#archivehole

  - name: a stack of which nothing answers has no primary
    promql_expr_test:
      - expr: count(ALERTS{alertname="NoPrimary", alertstate="firing"})
        eval_time: 1m
        exp_samples: [{value: 1}]
