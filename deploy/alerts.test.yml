# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: A client that is stuck for half an hour, on two replicas
    interval: 1m
    input_series:
      - series: turnguard_stuck_requests_total{rule="tool-result-missing", instance="a"}
        values: _x5 1+2x30 61x30
      - series: turnguard_stuck_requests_total{rule="tool-result-missing", instance="b"}
        values: _x5 1+2x30 61x30
    alert_rule_test:
      - { eval_time: 10m, alertname: TurnguardIncidentRepeats }
      - eval_time: 20m
        alertname: TurnguardIncidentRepeats
        exp_alerts:
          - exp_labels: { rule: tool-result-missing, severity: warning }
            exp_annotations:
              summary: A client keeps sending the same broken request (tool-result-missing)
              description: One incident was seen over 10 times, and goes on. `turnguard report` names it.
      - { eval_time: 50m, alertname: TurnguardIncidentRepeats }
  - name: Repeats that end after four minutes
    interval: 1m
    input_series:
      - series: turnguard_stuck_requests_total{rule="tool-result-missing"}
        values: _x5 1+5x4 21x30
    alert_rule_test:
      - { eval_time: 16m, alertname: TurnguardIncidentRepeats }
      - { eval_time: 17m, alertname: TurnguardIncidentRepeats }
  - name: A bad deploy breaks one turn in each of 60 conversations, and is rolled back
    interval: 1m
    input_series:
      # No incident repeats. Beside it are a far busier service and one that is always a little broken.
      - series: turnguard_requests_total{kind="checked", tag="checkout"}
        values: 0+30x180
      - series: turnguard_broken_requests_total{tag="checkout"}
        values: 0x120 6+6x9 60x50
      - series: turnguard_requests_total{kind="checked", tag="search"}
        values: 0+3000x180
      - series: turnguard_broken_requests_total{tag="search"}
        values: 0+2x180
      - series: turnguard_requests_total{kind="checked", tag="legacy"}
        values: _x10 0+50x170
      - series: turnguard_broken_requests_total{tag="legacy"}
        values: _x10 0+5x170
    alert_rule_test:
      - { eval_time: 119m, alertname: TurnguardBrokenTurnsJumped }
      - eval_time: 127m
        alertname: TurnguardBrokenTurnsJumped
        exp_alerts: &checkout
          - exp_labels: { tag: checkout, severity: warning }
            exp_annotations:
              summary: The share of broken turns from checkout has jumped
              description: "`turnguard issues --since 1h` names the fault and the release that brought it."
      - { eval_time: 150m, alertname: TurnguardBrokenTurnsJumped }
  - name: A new service is broken from its first request
    interval: 1m
    input_series:
      - series: turnguard_requests_total{kind="checked", tag="checkout"}
        values: _x5 10+10x20
      - series: turnguard_broken_requests_total{tag="checkout"}
        values: 0x4 5+5x20
    alert_rule_test:
      - { eval_time: 10m, alertname: TurnguardBrokenTurnsJumped, exp_alerts: *checkout }
  - name: Two broken requests from a service that is nearly idle
    interval: 1m
    input_series:
      - series: turnguard_requests_total{kind="checked", tag="checkout"}
        values: 1x60 3x20
      - series: turnguard_broken_requests_total{tag="checkout"}
        values: 0x60 2x20
    alert_rule_test:
      - { eval_time: 66m, alertname: TurnguardBrokenTurnsJumped }
