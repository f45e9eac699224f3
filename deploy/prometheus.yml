# For the optional Prometheus in docker-compose.yml. List your applications' metrics URLs here.
global:
  scrape_interval: 15s

scrape_configs:
  - job_name: applications
    metrics_path: /metrics
    static_configs:
      - targets: []
