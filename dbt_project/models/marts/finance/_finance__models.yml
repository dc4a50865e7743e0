anchors:
  # BigQuery takes no precision in a cast, and DuckDB needs one.
  - &money "{{ 'numeric' if target.type == 'bigquery' else 'decimal(18, 2)' }}"
  - &rate "{{ 'numeric' if target.type == 'bigquery' else 'decimal(9, 6)' }}"

  - &client_id
    name: client_id
    data_type: bigint
    description: The client who is billed.
    data_tests:
      - not_null
      - relationships:
          arguments: {to: ref('dim_client'), field: client_id}

  - &schedule_id
    name: schedule_id
    data_type: bigint
    description: The pricing schedule that applies.
    data_tests:
      - not_null
      - relationships:
          arguments: {to: ref('dim_pricing_schedule'), field: schedule_id}

models:
  - name: dim_client
    description: One row for each client, past or present.
    config:
      meta: {owner: client-data@example.com, grain: [client_id]}
    columns:
      - name: client_id
        data_type: bigint
        description: The client's number in the billing system.
        data_tests: [unique, not_null]
      - name: client_name
        data_type: string
        description: The institution's legal name, as printed on invoices.
        data_tests: [not_null]
      - name: segment
        data_type: string
        description: The kind of institution, such as pension or endowment.
      - name: client_status
        data_type: string
        description: Whether the client has given notice.
        data_tests:
          - accepted_values:
              arguments: {values: [active, leaving]}
      - name: contact_name
        data_type: string
        description: The person who receives invoices.
        config: {tags: [pii]}
      - name: contact_email
        data_type: string
        description: Where invoices are sent.
        config: {tags: [pii]}
        data_tests: [not_null]
      - name: onboarded_date
        data_type: date
        description: The day on which the management agreement was signed.

  - name: dim_account
    description: One row for each custody account, open or closed.
    config:
      meta: {owner: client-data@example.com, grain: [account_id]}
    columns:
      - name: account_id
        data_type: bigint
        description: The account's number in the billing system.
        data_tests: [unique, not_null]
      - *client_id
      - *schedule_id
      - name: account_status
        data_type: string
        description: Whether the account is still open.
        data_tests:
          - accepted_values:
              arguments: {values: [open, closed]}
      - name: opened_date
        data_type: date
        description: The first day that is billed.
      - name: closed_date
        data_type: date
        description: The first day that is no longer billed. Null while the account is open.

  - name: dim_date
    description: One row for each day, from the first balance to a year past the newest.
    config:
      meta: {owner: data-platform@example.com, grain: [calendar_date]}
    columns:
      - name: calendar_date
        data_type: date
        description: The day.
        data_tests: [unique, not_null]
      - name: billing_month
        data_type: date
        description: The first day of the month in which this day is billed.
      - name: calendar_quarter
        data_type: bigint
        description: The quarter of the year, from 1 to 4.
      - name: calendar_year
        data_type: bigint
        description: The year, which is also the fiscal year.

  - name: dim_pricing_schedule
    description: One row for each pricing schedule.
    config:
      meta: {owner: pricing@example.com, grain: [schedule_id]}
    columns:
      - name: schedule_id
        data_type: bigint
        description: The schedule's number in the billing system.
        data_tests: [unique, not_null]
      - name: schedule_name
        data_type: string
        description: The name used in management agreements.
      - name: bills_cash
        data_type: boolean
        description: Whether cash counts towards the fee basis, beside securities.
      - name: minimum_annual_fee_usd
        data_type: *money
        description: The least that a client pays in a year, before any discount.
      - name: tier_count
        data_type: bigint
        description: How many tiers the schedule has.
        data_tests: [not_null]
      - name: highest_annual_rate
        data_type: *rate
        description: The dearest tier's rate, as a fraction. 0.0075 is 75 basis points.

  - name: fct_fee_basis_daily
    description: The assets that a client is billed on, for each schedule and day.
    config:
      meta: {owner: fee-billing@example.com, grain: [basis_date, client_id, schedule_id]}
    data_tests:
      - unique_combination_of_columns:
          arguments: {combination_of_columns: [basis_date, client_id, schedule_id]}
      - ties_to_the_custodian:
          arguments: {date_column: basis_date}
    columns:
      - name: basis_date
        data_type: date
        description: The day at whose close the assets were valued.
        data_tests: [not_null]
      - *client_id
      - *schedule_id
      - name: account_count
        data_type: bigint
        description: How many open accounts make up the basis.
        config:
          meta: {additivity: semi_additive}
      - name: basis_usd
        data_type: *money
        description: The billable balance. Sum it across clients, never across days.
        config:
          meta: {additivity: semi_additive}
        data_tests: [not_null, not_negative]

  - name: fct_fee_accrual_daily
    description: >
      The management fee that a client accrues, for each schedule and day. A run recomputes the
      days that may still be restated, so a longer gap between runs needs a full refresh.
    config:
      meta: {owner: fee-billing@example.com, grain: [accrual_date, client_id, schedule_id]}
    data_tests:
      - unique_combination_of_columns:
          arguments: {combination_of_columns: [accrual_date, client_id, schedule_id]}
      - ties_to_the_custodian:
          arguments: {date_column: accrual_date}
    columns:
      - name: accrual_date
        data_type: date
        description: The day on which the fee was earned.
        data_tests:
          - not_null
          # Statements land late, so a build only warns. Certification excuses the newest days.
          - relationships:
              arguments: {to: ref('stg_custodian__statements'), field: statement_date}
              config: {severity: warn}
      - *client_id
      - *schedule_id
      - name: basis_usd
        data_type: *money
        description: The billable balance. Sum it across clients, never across days.
        config:
          meta: {additivity: semi_additive}
      - name: discount_rate
        data_type: *rate
        description: The client's discount on that day, as a fraction. Zero without one.
        config:
          meta: {additivity: non_additive}
      - name: gross_fee_usd
        data_type: *money
        description: The day's fee at the schedule's rates, before the discount.
        config:
          meta: {additivity: additive}
      - name: fee_usd
        data_type: *money
        description: The day's fee after the discount. This is what is booked as revenue.
        config:
          meta: {additivity: additive}
        data_tests: [not_null, not_negative]

  - name: fct_invoice
    description: One row for each monthly invoice.
    config:
      meta: {owner: fee-billing@example.com, grain: [invoice_id]}
    columns:
      - name: invoice_id
        data_type: bigint
        description: The number printed on the invoice.
        data_tests: [unique, not_null]
      - *client_id
      - name: billing_month
        data_type: date
        description: The first day of the month that is billed.
      - name: issued_date
        data_type: date
        description: The day on which the invoice was sent.
      - name: invoice_status
        data_type: string
        description: Where the invoice stands with the client.
        data_tests:
          - accepted_values:
              arguments: {values: [issued, paid, disputed]}
      - name: invoiced_usd
        data_type: *money
        description: The amount due.
        config:
          meta: {additivity: additive}
        data_tests: [not_null, not_negative]
