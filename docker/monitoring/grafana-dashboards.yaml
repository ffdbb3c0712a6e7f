apiVersion: 1

providers:
  - name: Klamm
    type: file
    options:
      path: /etc/grafana/dashboards
