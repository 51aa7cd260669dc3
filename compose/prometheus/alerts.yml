groups:
  - name: devral
    rules:
      - alert: NoPrimary
        expr: (max(devral_gate_has_primary) or max(devral_store_role{role="primary"}) or vector(0)) == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "No node takes writes. `devral status` says why."
          runbook_url: docs/runbook.md#noprimary

      - alert: NoReadyReplica
        expr: devral_distributor_upstreams{state="ready"} == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "The distributor at {{ $labels.instance }} has no ready replica."
          runbook_url: docs/runbook.md#noreadyreplica

      # A stopped container leaves DNS, so only the past tells this from a stack that has no distributor.
      - alert: NoDistributor
        expr: absent(up{job="distributor"} == 1) and on () present_over_time(up{job="distributor"}[1d])
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "No distributor answers, so the site is down."
          runbook_url: docs/runbook.md#nodistributor

      # It must outlast its window, so that the burst of one takeover does not fire it.
      - alert: HighErrorRate
        expr: >-
          sum(rate(devral_distributor_requests_total{code="5xx"}[1m])) / sum(rate(devral_distributor_requests_total[1m])) > 0.05
          and sum(increase(devral_distributor_requests_total{code="5xx"}[1m])) > 2.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of responses are 5xx."
          runbook_url: docs/runbook.md#higherrorrate

      - alert: TwoPrimaries
        expr: count(max by (node) (devral_store_role{role="primary"}) == 1) > 1
        for: 10s
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} nodes claim to be the primary."
          runbook_url: docs/runbook.md#twoprimaries

      - alert: WritesOnOneCopy
        expr: max(devral_store_copies) == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "Writes are acknowledged with one copy, so losing the primary's disk would lose them."
          runbook_url: docs/runbook.md#writesononecopy

      - alert: NoSpareVoter
        expr: max(devral_store_voters_reachable - floor(devral_store_voters / 2)) <= 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The store cannot lose another node and keep its majority."
          runbook_url: docs/runbook.md#nosparevoter

      - alert: BudgetExceeded
        expr: sum(devral_replica_pool_size) > max(devral_gate_connection_limit)
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "Replicas x pool is {{ $value }}, which is over the connection limit."
          runbook_url: docs/runbook.md#budgetexceeded

      - alert: ConnectionsRejected
        expr: sum(increase(devral_gate_rejections_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The gate refused connections in the last 5 minutes."
          runbook_url: docs/runbook.md#connectionsrejected

      - alert: BackendsExhausted
        expr: sum(increase(devral_gate_queue_refusals_total[5m])) > 0 or sum(min_over_time(devral_gate_waiting_clients[1m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Clients have queued for a backend for a whole minute, or were refused one. `devral status` says who holds them."
          runbook_url: docs/runbook.md#backendsexhausted

      - alert: BackendsPinned
        expr: >-
          sum by (reason, role, address) (devral_gate_pinned_sessions)
          and on () sum(devral_gate_pinned_sessions) > 0.75 * sum(devral_gate_backend_limit)
          and on () max(devral_gate_connection_limit) > sum(devral_gate_backend_limit)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Over three quarters of the backends are pinned: {{ $value }} by {{ $labels.reason }}, of role {{ $labels.role }} at {{ $labels.address }}."
          runbook_url: docs/runbook.md#backendspinned

      - alert: ReplicaPoolEmpty
        expr: devral_replica_pool_open == 0 and devral_replica_pool_warmed == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Replica {{ $labels.instance }} is up and has no connection to the store."
          runbook_url: docs/runbook.md#replicapoolempty

      - alert: ReplicationLag
        expr: max by (standby) (devral_store_replication_lag_bytes) > 64 * 1024 * 1024
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.standby }} is {{ $value | humanize1024 }}B behind the primary."
          runbook_url: docs/runbook.md#replicationlag

      - alert: ReplayLag
        expr: max by (standby) (devral_store_replay_lag_seconds) > 10
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "A takeover that needs {{ $labels.standby }} would wait {{ $value | humanizeDuration }} for its replay."
          runbook_url: docs/runbook.md#replaylag

      - alert: StoreVolumeNearlyFull
        expr: devral_store_volume_free_bytes / devral_store_volume_size_bytes < 0.1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The volume of {{ $labels.instance }} has {{ $value | humanizePercentage }} free."
          runbook_url: docs/runbook.md#storevolumenearlyfull

      - alert: ArchiveLag
        expr: max(devral_archive_lag_seconds) > 60
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The archive lacks the writes of the last {{ $value | humanizeDuration }}. `devral status` says why."
          runbook_url: docs/runbook.md#archivelag

      - alert: ArchiveFailing
        expr: max(devral_archive_failing) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The archiver cannot do all of its work. `devral status` says what."
          runbook_url: docs/runbook.md#archivefailing

      - alert: ArchiveBackupOld
        expr: max(devral_archive_backup_age_seconds) > 2 * max(devral_archive_backup_interval_seconds)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The last base backup is {{ $value | humanizeDuration }} old."
          runbook_url: docs/runbook.md#archivebackupold

      - alert: ArchiveUnverified
        expr: max(devral_archive_verify_age_seconds) > 2 * max(devral_archive_verify_interval_seconds)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "No test restore has passed for {{ $value | humanizeDuration }}."
          runbook_url: docs/runbook.md#archiveunverified

      - alert: ArchiveVerifyFailed
        expr: max(devral_archive_verify_failed) == 1
        labels: {severity: critical}
        annotations:
          summary: "The last test restore failed. `devral archive` says why."
          runbook_url: docs/runbook.md#archiveverifyfailed

      - alert: ArchiveHole
        expr: max(devral_archive_recent_hole) == 1
        labels: {severity: warning}
        annotations:
          summary: "Some times of the last day cannot be restored. `devral archive` shows which."
          runbook_url: docs/runbook.md#archivehole
