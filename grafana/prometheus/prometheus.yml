global:
  # Index lag and throttling come and go within seconds.
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: chaosdyn
    static_configs:
      # The admin port. /metrics needs no token, but a proxy without tokens refuses any name that is not loopback.
      - targets: ["127.0.0.1:9464"]
