apiVersion: 1
datasources:
  - name: chaosdyn
    uid: chaosdyn-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      timeInterval: 5s  # the scrape interval, from which Grafana works out $__rate_interval
