apiVersion: 1
providers:
  - name: devral
    type: file
    options:
      path: /etc/grafana/dashboards
