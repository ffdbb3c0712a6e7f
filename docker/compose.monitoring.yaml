# Klamm with Prometheus, its alert rules, Grafana and its dashboards, reachable from this machine only.
#
#   docker compose -f docker/compose.monitoring.yaml up --build

name: klamm-monitoring

services:
  klamm:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    ports:
      - 127.0.0.1:9092:9092
      - 127.0.0.1:9644:9644
    volumes:
      - klamm:/var/lib/klamm

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../dashboards/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    image: docker.io/grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./monitoring/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./monitoring/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/klamm.yaml:ro
      - ../dashboards:/etc/grafana/dashboards:ro

volumes:
  klamm:
  prometheus:
