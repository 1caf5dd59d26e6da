# Prometheus alert rules. They expect the serving and stream workers to be scraped under job names that start with "fyke".
groups:
  - name: fyke-serving
    rules:
      - alert: FykeDown
        expr: up{job=~"fyke.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't be scraped. Check that it runs, and that Prometheus has a key."
      - alert: FykeNotReady
        expr: fyke_workers_ready < fyke_workers
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't read the store, or its catalogue is stale. Run `fyke status`."
      - alert: FykeRequestsFailing
        expr: >
          sum by (route) (rate(fyke_requests_total{status=~"5.."}[5m]))
          > 0.01 * sum by (route) (rate(fyke_requests_total[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of {{ $labels.route }} requests fail. Run `fyke status`."
      - alert: FykeOverloaded
        expr: rate(fyke_requests_shed_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is shedding requests. Add workers or hosts."
      - alert: FykeRecallSlow
        expr: >
          histogram_quantile(0.99, sum by (le) (rate(fyke_request_duration_seconds_bucket{route="recall"}[5m]))) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Recall's p99 is over 50 ms. Compare the channels' times in the console, and check Redis."
      - alert: FykeAnswersUnfiltered
        expr: increase(fyke_degraded_answers_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers without user state, so seen items come back. Check Redis."
      - alert: FykeChannelFailing
        expr: increase(fyke_channel_errors_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Channel {{ $labels.channel }} fails and is left out. The server's log has the cause."
      - alert: FykeBundleRefused
        expr: fyke_model_refused == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The published bundle was refused and an older one serves. Run `fyke train`."
      - alert: FykeBundleStale
        expr: time() - (fyke_model_built_timestamp_seconds > 0) > 86400 and increase(fyke_activity_applied_total[1d]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The bundle is over a day old though events arrive. Check `fyke train --every`."

  - name: fyke-stream
    rules:
      - alert: FykeEventsNotApplied
        expr: sum(rate(fyke_events_accepted_total[5m])) > 0 and max(rate(fyke_activity_applied_total[5m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Events are accepted but none reaches the state. Check that `fyke stream` runs."
      - alert: FykeStreamLagging
        expr: sum by (role) (fyke_stream_lag_records) > 100000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }} consumers are behind. Add stream workers, up to one for each partition."
      - alert: FykeStreamBlocked
        expr: rate(fyke_stream_retries_total[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't use Redis, Kafka or the disk. Nothing is lost while it waits."
      - alert: FykeDeadLetters
        expr: increase(fyke_stream_dead_letters_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Events are being set aside. `fyke dead-letters` gives the reasons."
      - alert: FykeStateRestored
        expr: increase(fyke_stream_restores_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Redis lost state, which was restored from the log. Check its persistence and memory limit."
