# Prometheus alert rules for prws. They assume that the scrape job is named "prws".
# docs/monitoring.md lists them, and tests/prometheus/alerts_test.yml tests them.
groups:
  - name: prws
    rules:
      - alert: PrwsDown
        expr: up{job="prws"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not respond to scrapes"

      # The second condition ignores sites with so little traffic that one error exceeds the ratio.
      - alert: PrwsHighErrorRate
        expr: |
          sum without (code) (rate(prws_responses_total{code=~"5.."}[5m]))
            / sum without (code) (rate(prws_responses_total[5m])) > 0.05
          and sum without (code) (increase(prws_responses_total{code=~"5.."}[5m])) >= 5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the responses of {{ $labels.site }} are 5xx"

      - alert: PrwsUpstreamServerDown
        expr: prws_upstream_server_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} is down, disabled or unresolved; see `prws ctl upstreams`"

      - alert: PrwsUpstreamServerFailing
        expr: |
          rate(prws_upstream_server_failures_total[5m]) / rate(prws_upstream_server_attempts_total[5m]) > 0.05
          and increase(prws_upstream_server_failures_total[5m]) >= 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts at {{ $labels.server }} fail"

      # prws_request_duration_seconds would also measure downloads and slow clients.
      - alert: PrwsUpstreamServerSlow
        expr: histogram_quantile(0.9, rate(prws_upstream_server_response_duration_seconds_bucket[5m])) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The 90th percentile of the latency of {{ $labels.server }} exceeds 2 s"

      - alert: PrwsReloadFailed
        expr: prws_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejected its new config; see the error log"

      - alert: PrwsCertificateExpiring
        expr: prws_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.file }} has expired, or expires within 7 days"

      - alert: PrwsAcmeOrderFailing
        expr: prws_acme_consecutive_failures > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} consecutive orders for {{ $labels.host }} failed; see `prws ctl certs`"

      - alert: PrwsConnectionsNearLimit
        expr: prws_connections / prws_max_connections > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of connections.max"

      - alert: PrwsConnectionsRefused
        expr: rate(prws_connections_refused_total[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses connections at its connection or descriptor limit"

      - alert: PrwsDescriptorsNearLimit
        expr: process_open_fds{job="prws"} / process_max_fds{job="prws"} > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors"

      - alert: PrwsLogLinesDropped
        expr: rate(prws_log_lines_dropped_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops log lines, because the disk is full or slow"
