# Prometheus's alert rules for Anabranch. See docs/integrations.md.
groups:
  - name: anabranch
    rules:
      # The second half catches an incident that began and ended between two scrapes.
      - alert: AnabranchIncident
        expr: anabranch_open_alerts > 0 or increase(anabranch_alerts_total[2m]) > 0
        labels:
          severity: page
        annotations:
          summary: "An incident in the stream {{ $labels.stream }}"
          description: "Run `anabranch incidents {{ $labels.stream }}`, or open the stream's page."
      - alert: AnabranchUnhealthy
        expr: anabranch_healthy == 0 or up{job="anabranch"} == 0
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "Anabranch is not watching its streams"
          description: "/healthz names the cause."
