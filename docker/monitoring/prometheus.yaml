global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: klamm
    # A node with logins needs the token in its KLAMM_HTTP_TOKEN_FILE:
    # authorization: { credentials_file: /etc/prometheus/klamm-token }
    static_configs:
      - targets: ["klamm:9644"]
