global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The alerts and the dashboard find the nodes by this name.
  - job_name: millrace
    static_configs:
      - targets: ["node-1:9404", "node-2:9404", "node-3:9404"]
