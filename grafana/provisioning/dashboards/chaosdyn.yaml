apiVersion: 1
providers:
  - name: chaosdyn
    type: file
    options:
      path: /var/lib/grafana/dashboards/chaosdyn  # mount or copy grafana/dashboards here
