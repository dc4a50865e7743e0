certification:
  applies_to: ["models/marts/**"]
  rules: {measure_additivity: warning, incremental_partition_filter: warning}
  waivers:
    - {model: rpt_waived, rule: contract, reason: Soon, approver: audit, expires: 2099-01-01}
