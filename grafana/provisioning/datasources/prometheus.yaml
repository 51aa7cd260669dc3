apiVersion: 1
datasources:
  - name: Prometheus
    uid: devral-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    editable: false
    jsonData:
      # The scrape interval, from which Grafana works out $__rate_interval.
      timeInterval: 2s
