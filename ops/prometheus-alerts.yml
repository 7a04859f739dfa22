# Prometheus alert rules. They expect the scrape job to be named "reknit".
groups:
  - name: reknit
    rules:
      - alert: ReknitDown
        expr: up{job="reknit"} == 0 or reknit_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The node, or one of its parts, does not answer."
      - alert: ReknitStoreDamaged
        expr: reknit_damaged_parts > 0
        labels: {severity: critical}
        annotations:
          summary: "A part's files are damaged. `reknit status` names it, and says what to run."
      - alert: ReknitActorsFailing
        expr: increase(reknit_actor_restarts_total[10m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.actor }} actor keeps failing. Past its cap the node stops."
      - alert: ReknitHealFailed
        expr: reknit_heal_failed == 1
        labels: {severity: critical}
        annotations:
          summary: "The heal stopped on a local error. `reknit status` names it."
      - alert: ReknitHealStalled
        expr: reknit_heal_running == 1 and rate(reknit_heal_nodes_read_total[5m]) + rate(reknit_heal_nodes_healed_total[5m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No peer supplies what the state lacks. Add peers or move to a newer root."
      - alert: ReknitFollowStale
        # A pivot moves every 64 blocks, which is 13 minutes on mainnet.
        expr: reknit_follow_age_seconds and (reknit_follow_stale == 1 or reknit_follow_age_seconds > 1800)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The --follow endpoint is down, refuses us or has stopped. The block followed is {{ $value }} s old; `reknit status` names it."
      - alert: ReknitEvidenceExhausted
        expr: reknit_evidence_exhausted == 1
        labels: {severity: warning}
        annotations:
          summary: "Recovery ran out of attempts or time. Restart the node once peers serve evidence."
      - alert: ReknitEvidenceStatusUnknown
        expr: reknit_evidence_status_check_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The node cannot read whether it is an active validator."
      - alert: ReknitStoreFailing
        expr: reknit_evidence_store_failing == 1 or reknit_guardian_store_failing == 1
        labels: {severity: critical}
        annotations:
          summary: "The disk cannot be written. It may be full."
      - alert: ReknitKeyFrozen
        expr: reknit_guardian_frozen == 1
        labels: {severity: critical}
        annotations:
          summary: "The key is frozen and must not be used."
      - alert: ReknitRosterForked
        expr: reknit_guardian_forked == 1
        labels: {severity: critical}
        annotations:
          summary: "Two rival records are certified. Pin one."
      - alert: ReknitGuardianBelowFloor
        expr: increase(reknit_guardian_below_floor_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A pass asked for a shorter window than this guardian's floor."
      - alert: ReknitGuardiansMissing
        expr: increase(reknit_guardian_skips_total[15m]) + increase(reknit_guardian_lapses_total[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Guardians keep missing their turns."
      - alert: ReknitCoordinatorFailing
        expr: reknit_guardian_coordinator_silent == 1 or reknit_guardian_starved == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The coordinator is silent, or offers this guardian no turn. Restart or replace it."
      - alert: ReknitSharesNotDealt
        expr: reknit_guardian_key_moving == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "New shares are due. `reknit status` on the coordinator says who is missing."
      - alert: ReknitKeyInDanger
        expr: reknit_guardian_key_alert == 1 or reknit_guardian_share_missing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A share is lost, or none is spare. Delete nothing, and run `reknit guardian status`."
      - alert: ReknitKeyLost
        expr: reknit_guardian_key_lost == 1
        labels: {severity: critical}
        annotations:
          summary: "Too few shares are left to sign. Delete nothing, and run `reknit guardian status`."
      - alert: ReknitKeyElsewhere
        expr: reknit_guardian_keys_elsewhere > 0
        labels: {severity: critical}
        annotations:
          summary: "A key has spoken from another peer id. Its node has moved, or it is stolen."
      - alert: ReknitBadShare
        expr: increase(reknit_guardian_bad_shares_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A guardian sent a bad signature share. The coordinator's log names it."
  - name: reknit-validator
    rules:
      - alert: ReknitSignaturesMissed
        expr: increase(reknit_validator_missed_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Too few guardians signed a vote in time. `reknit guardian status` says who is missing."
      - alert: ReknitSignaturesRefused
        expr: increase(reknit_validator_refused_total{reason!~"regression|conflict"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A node's requests are refused ({{ $labels.reason }}). A validator that does not sign is jailed."
      # The slower of two nodes is refused in the ordinary course, so this asks whether any is served.
      - alert: ReknitValidatorNotSigning
        expr: sum by (job) (reknit_validator_nodes) > 0 and sum by (job) (increase(reknit_validator_signed_total[2m])) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Nothing is signed: the nodes are down, behind the mark or out of the active set."
      - alert: ReknitNoSpareSigner
        expr: reknit_validator_nodes > 0 and reknit_validator_guardians_spare < 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "If one more guardian stops, the validator misses blocks."
      - alert: ReknitMarkUnconfirmed
        expr: reknit_validator_mark_unconfirmed == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "This guardian signs nothing until the others confirm its mark. Start them."
  # From `reknit check --metrics-file`, through the node exporter.
  - name: reknit-checks
    rules:
      - alert: ReknitFilesDamaged
        expr: reknit_last_check_complete == 0
        labels: {severity: critical}
        annotations:
          summary: "A client's files are damaged. Do not restart it before `reknit repair`."
      - alert: ReknitCheckOverdue
        expr: time() - reknit_last_check_timestamp_seconds{extent!="start"} > 8 * 86400
        labels: {severity: warning}
        annotations:
          summary: "No check of a client's files has ended for eight days. Read the last one's log."
