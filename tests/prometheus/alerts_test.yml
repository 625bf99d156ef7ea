# For `promtool test rules`. Each test has series that must fire its alert, and series that must not.
rule_files: [../../conf/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: only a prws target that stays down fires
    interval: 1m
    input_series:
      - {series: 'up{job="prws",instance="a"}', values: 0x5}
      - {series: 'up{job="prws",instance="restarted"}', values: 1 1 1 1 0 0}
      - {series: 'up{job="other",instance="b"}', values: 0x5}
    alert_rule_test:
      - alertname: PrwsDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: prws, instance: a}
            exp_annotations: {summary: a does not respond to scrapes}

  - name: the error rate is per site, and ignores 4xx and low traffic
    interval: 1m
    input_series:
      - {series: 'prws_responses_total{site="shop",code="200"}', values: 0+90x15}
      - {series: 'prws_responses_total{site="shop",code="502"}', values: 0+6x15}
      - {series: 'prws_responses_total{site="shop",code="5xx"}', values: 0+4x15}
      - {series: 'prws_responses_total{site="blog",code="404"}', values: 0+9000x15}
      - {series: 'prws_responses_total{site="blog",code="500"}', values: 0+10x15}
      - {series: 'prws_responses_total{site="idle",code="500"}', values: 0+0.5x15}
    alert_rule_test:
      - {alertname: PrwsHighErrorRate, eval_time: 4m}
      - alertname: PrwsHighErrorRate
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, site: shop}
            exp_annotations: {summary: 10% of the responses of shop are 5xx}

  - name: upstream servers
    interval: 1m
    input_series:
      - {series: 'prws_upstream_server_up{server="a"}', values: 0x15}
      - {series: 'prws_upstream_server_up{server="b"}', values: 1x15}
      - {series: 'prws_upstream_server_attempts_total{server="a"}', values: 0+100x15}
      - {series: 'prws_upstream_server_failures_total{server="a"}', values: 0+20x15}
      - {series: 'prws_upstream_server_attempts_total{server="b"}', values: 0+100x15}
      - {series: 'prws_upstream_server_failures_total{server="b"}', values: 0+2x15}
      - {series: 'prws_upstream_server_attempts_total{server="idle"}', values: 0+0.5x15}
      - {series: 'prws_upstream_server_failures_total{server="idle"}', values: 0+0.5x15}
      - {series: 'prws_upstream_server_response_duration_seconds_bucket{server="a",le="2.097152"}', values: 0+50x15}
      - {series: 'prws_upstream_server_response_duration_seconds_bucket{server="a",le="4.194304"}', values: 0+80x15}
      - {series: 'prws_upstream_server_response_duration_seconds_bucket{server="a",le="+Inf"}', values: 0+80x15}
      - {series: 'prws_upstream_server_response_duration_seconds_bucket{server="b",le="1.048576"}', values: 0+95x15}
      - {series: 'prws_upstream_server_response_duration_seconds_bucket{server="b",le="4.194304"}', values: 0+98x15}
      - {series: 'prws_upstream_server_response_duration_seconds_bucket{server="b",le="+Inf"}', values: 0+98x15}
    alert_rule_test:
      - alertname: PrwsUpstreamServerDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, server: a}
            exp_annotations: {summary: "a is down, disabled or unresolved; see `prws ctl upstreams`"}
      - alertname: PrwsUpstreamServerFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, server: a}
            exp_annotations: {summary: 20% of the attempts at a fail}
      - alertname: PrwsUpstreamServerSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, server: a}
            exp_annotations: {summary: The 90th percentile of the latency of a exceeds 2 s}

  - name: a failed reload fires until one succeeds
    interval: 1m
    input_series:
      - {series: 'prws_config_last_reload_successful{instance="a"}', values: 1 0x8 1}
    alert_rule_test:
      - alertname: PrwsReloadFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a rejected its new config; see the error log}
      - {alertname: PrwsReloadFailed, eval_time: 10m}

  - name: a certificate with 6 days left fires, and one with 8 does not
    interval: 1m
    input_series:
      - {series: 'prws_certificate_expiry_timestamp_seconds{file="a.crt"}', values: 518400x20}
      - {series: 'prws_certificate_expiry_timestamp_seconds{file="b.crt"}', values: 691200x20}
    alert_rule_test:
      - alertname: PrwsCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, file: a.crt}
            exp_annotations: {summary: "a.crt has expired, or expires within 7 days"}

  - name: the fourth failed ACME order fires
    interval: 1m
    input_series:
      - {series: 'prws_acme_consecutive_failures{host="a.test"}', values: 3 4}
    alert_rule_test:
      - {alertname: PrwsAcmeOrderFailing, eval_time: 0m}
      - alertname: PrwsAcmeOrderFailing
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, host: a.test}
            exp_annotations: {summary: "4 consecutive orders for a.test failed; see `prws ctl certs`"}

  - name: resource limits
    interval: 1m
    input_series:
      - {series: 'prws_connections{instance="a"}', values: 95x10}
      - {series: 'prws_max_connections{instance="a"}', values: 100x10}
      - {series: 'prws_connections{instance="b"}', values: 85x10}
      - {series: 'prws_max_connections{instance="b"}', values: 100x10}
      - {series: 'prws_connections_refused_total{instance="a"}', values: 0+3x10}
      - {series: 'prws_connections_refused_total{instance="b"}', values: 7x10}
      - {series: 'prws_log_lines_dropped_total{instance="a"}', values: 0+3x10}
      - {series: 'prws_log_lines_dropped_total{instance="b"}', values: 7x10}
      - {series: 'process_open_fds{job="prws",instance="a"}', values: 95x10}
      - {series: 'process_max_fds{job="prws",instance="a"}', values: 100x10}
      - {series: 'process_open_fds{job="prws",instance="b"}', values: 85x10}
      - {series: 'process_max_fds{job="prws",instance="b"}', values: 100x10}
      - {series: 'process_open_fds{job="other",instance="c"}', values: 95x10}
      - {series: 'process_max_fds{job="other",instance="c"}', values: 100x10}
    alert_rule_test:
      - alertname: PrwsConnectionsNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a uses 95% of connections.max}
      - alertname: PrwsConnectionsRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a refuses connections at its connection or descriptor limit}
      - alertname: PrwsDescriptorsNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: prws, instance: a}
            exp_annotations: {summary: a uses 95% of its file descriptors}
      - alertname: PrwsLogLinesDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a drops log lines, because the disk is full or slow"}
