name: finance
version: "1.0.0"
profile: finance

flags:
  send_anonymous_usage_stats: false

vars:
  # The custodian may restate a balance for this many days.
  restatement_days: 10
  # The fee committee sets this. No test can know what it decided.
  largest_discount: 0.25

models:
  finance:
    staging:
      +schema: staging
      +materialized: view
      +meta: {owner: data-platform@example.com}
    intermediate:
      +materialized: ephemeral
      +meta: {owner: fee-billing@example.com}
    marts:
      +schema: marts
      +materialized: table
      +contract: {enforced: true}
