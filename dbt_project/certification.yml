# What a model must meet to be certified. Keys left out keep their defaults,
# and `certify explain` lists the rules.
certification:
  applies_to: ["models/marts/finance/**"]

  # The team's own standards, beside the built-in ones.
  team_rules:
    - id: money_is_exact
      description: An amount of money is a decimal, never a float.
      columns: "*_usd"
      require: {data_type: ["decimal*", "numeric*"]}

  sandbox:
    partitions_to_test: 7
    # The custodian signs off a day's statement two days after it sends the balances.
    landing_lag:
      custodian.statements: 2

  traceability:
    # Every commit that changes a certified model cites a ticket, such as FIN-123.
    ticket_pattern: "[A-Z]{2,6}-\\d+"
