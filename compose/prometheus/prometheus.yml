# Containers are found by DNS, so Prometheus needs no Docker socket. A service's name resolves to
# all its running containers, and every devral service answers on port 9180.
global:
  scrape_interval: 2s
  scrape_timeout: 2s
  evaluation_interval: 2s

rule_files:
  - alerts.yml

# `start` writes the two files in /var/lib/devral/settings, from DEVRAL_ALERTMANAGER and DEVRAL_APP_METRICS.
alerting:
  alertmanagers:
    - file_sd_configs:
        - files: [/var/lib/devral/settings/alertmanagers.yml]
      relabel_configs:
        - { source_labels: [scheme], target_label: __scheme__ }
        - { source_labels: [path], target_label: __alerts_path__ }

# The job `replica`. As a pattern it may match nothing, so promtool can check this file before any start.
scrape_config_files:
  - /var/lib/devral/settings/app*.yml

scrape_configs:
  - job_name: distributor
    dns_sd_configs:
      - { names: [distributor.], type: A, port: 9180, refresh_interval: 2s }

  - job_name: gate
    dns_sd_configs:
      - { names: [gate.], type: A, port: 9180, refresh_interval: 2s }

  # Looking up a name that is absent can take many seconds, and a list of names is refreshed as a
  # whole. So each node has an entry of its own, and delays no other.
  - job_name: store
    dns_sd_configs:
      - { names: [store-1.], type: A, port: 9180, refresh_interval: 2s }
      - { names: [store-2.], type: A, port: 9180, refresh_interval: 2s }
      - { names: [store-3.], type: A, port: 9180, refresh_interval: 2s }
      - { names: [store-4.], type: A, port: 9180, refresh_interval: 10s }
      - { names: [store-5.], type: A, port: 9180, refresh_interval: 10s }
      - { names: [witness.], type: A, port: 9180, refresh_interval: 10s }
    relabel_configs:
      # A node keeps its series when it comes back with another address.
      - source_labels: [__meta_dns_name]
        regex: '(.*)\.'
        target_label: instance
