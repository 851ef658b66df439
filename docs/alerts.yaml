# Example Prometheus alert rules. They expect the scrape job to be named manifestd.
groups:
  - name: manifestd
    rules:
      - alert: ManifestdDown
        expr: up{job="manifestd"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The agent on {{ $labels.instance }} is down. See journalctl -u manifestd."
      - alert: ManifestdCannotWork
        expr: manifestd_api_server_up == 0 or manifestd_directory_readable == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} lacks the API server or its directory. Run manifestd status there."
      - alert: ManifestdFailing
        expr: manifestd_items{state="Failed"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of kind {{ $labels.kind }} fail on {{ $labels.instance }}. Run manifestd status there."
      - alert: ManifestdSiteRolledBack
        expr: manifestd_site_info{state="RolledBack"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs revision {{ $labels.revision }} in place of its directory. Run manifestd status there."
      - alert: ManifestdStuck
        expr: manifestd_items{state=~"Pending|Superseded"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of kind {{ $labels.kind }} stay {{ $labels.state }} on {{ $labels.instance }}."
      - alert: ManifestdSuspended
        expr: manifestd_items{state="Suspended"} > 0
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of kind {{ $labels.kind }} have been suspended for a day. Run manifestd status on {{ $labels.instance }}."
      - alert: ManifestdKeepsRepairing
        expr: increase(manifestd_drift_repairs_total[1h]) > 20
        labels: {severity: warning}
        annotations:
          summary: "Something keeps changing what {{ $labels.instance }} manages. Its events name the writer."
      # Drop this rule where --helm-executor is none.
      - alert: ManifestdNoHelmLeader
        expr: max(manifestd_helm_leader) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No node holds the Helm Lease, so no chart is installed or upgraded."
      - alert: ManifestdStateDirectory
        expr: manifestd_store_degraded == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The state directory on {{ $labels.instance }} is full or read-only."
