groups:
  - name: millrace
    rules:
      - alert: MillraceNodeDown
        expr: up{job="millrace"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: MillraceNoActiveController
        expr: sum(kafka_controller_kafkacontroller_activecontrollercount{job="millrace"}) != 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "There is no single active controller, so no leader can be replaced."

      - alert: MillraceOfflinePartitions
        expr: kafka_controller_kafkacontroller_offlinepartitionscount{job="millrace"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader."

      - alert: MillraceUnderMinIsr
        expr: kafka_server_replicamanager_underminisrpartitioncount{job="millrace"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions led by {{ $labels.instance }} refuse writes with acks=all."

      - alert: MillraceUnderReplicated
        expr: kafka_server_replicamanager_underreplicatedpartitions{job="millrace"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions led by {{ $labels.instance }} have a replica out of sync, or still being added."

      - alert: MillraceUncleanElection
        expr: increase(kafka_controller_controllerstats_uncleanleaderelections_total{job="millrace"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A leader was elected that may lack records. The log of {{ $labels.instance }} says which."

      - alert: MillraceDiskFailed
        expr: kafka_log_logmanager_offlinelogdirectorycount{job="millrace"} > 0
        labels: {severity: critical}
        annotations:
          summary: "A log directory of {{ $labels.instance }} has failed."

      - alert: MillraceDiskFull
        expr: millrace_full_log_directories{job="millrace"} > 0
        labels: {severity: critical}
        annotations:
          summary: "A log directory of {{ $labels.instance }} is full, and refuses writes."

      - alert: MillraceDiskStalled
        expr: millrace_stalled_log_directories{job="millrace"} > 0
        labels: {severity: critical}
        annotations:
          summary: "A log directory of {{ $labels.instance }} does not answer."

      - alert: MillraceCoreSaturated
        expr: avg_over_time(millrace_core_idle_ratio{job="millrace"}[5m]) < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Core {{ $labels.core }} of {{ $labels.instance }} is over 90% busy."

      - alert: MillraceGroupLagging
        expr: millrace_consumergroup_lag_seconds{job="millrace"} > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumergroup }} is over ten minutes behind in {{ $labels.topic }}."

      - alert: MillraceLagUnknown
        expr: millrace_lag_unknown_commits{job="millrace"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The lag that {{ $labels.instance }} reports leaves out {{ $value }} partitions."

      - alert: MillraceTransactionHanging
        expr: millrace_oldest_open_transaction_seconds{job="millrace"} > 1200
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A transaction holds up readers on {{ $labels.instance }}. kafka-transactions find-hanging names it."

      - alert: MillraceCertificateExpiring
        expr: millrace_tls_certificate_expiry_timestamp_seconds{job="millrace"} - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.listener }} on {{ $labels.instance }} expires within two weeks."

      - alert: MillraceCertificateRefused
        expr: millrace_tls_refused_renewals{job="millrace"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps an old certificate, as the new files are unusable."

      - alert: MillraceOutOfDescriptors
        expr: process_open_fds{job="millrace"} / process_max_fds{job="millrace"} > 0.95
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is close to its limit on open files."
