# Prometheus's alerting rules, for a scrape job named consent-ledger.
groups:
  - name: consent-ledger
    rules:
      - alert: PublicationIsWaiting
        expr: consent_ledger_publication_lag_seconds > 300
        labels: { severity: warning }
      - alert: ReceiptsWillSoonBeLate
        expr: consent_ledger_publication_lag_seconds > consent_ledger_publication_deadline_seconds / 4
        labels: { severity: critical }
      - alert: ConsentsCannotBeChecked
        expr: up{job="consent-ledger"} == 0 or consent_ledger_database_up == 0
        for: 2m
        labels: { severity: critical }
      - alert: InternalFaults
        expr: sum(increase(consent_ledger_request_duration_seconds_count{status="500"}[15m])) > 0
        labels: { severity: warning }
      - alert: NoRecentBackup
        expr: time() - consent_ledger_last_backup_timestamp_seconds > 2 * 86400
        labels: { severity: warning }
