# The expected figures are worked out from the fee rules, not copied from the models' output.
unit_tests:
  - name: each_tier_prices_only_its_own_part
    description: >
      3,000,000 pays 0.73% on the first million and 0.365% on the rest, which is 14,600 a year.
      100,000 would pay 730, so the minimum of 3,650 applies.
    model: fct_fee_accrual_daily
    overrides: &full_refresh
      macros: {is_incremental: false}
    given:
      - input: ref('fct_fee_basis_daily')
        format: csv
        rows: |
          basis_date,client_id,schedule_id,basis_usd
          2026-03-10,1,1,3000000
          2026-03-10,2,1,100000
      - &tiers
        input: ref('stg_billing__pricing_tiers')
        rows:
          - {schedule_id: 1, floor_usd: 0, ceiling_usd: 1000000, annual_rate: 0.0073}
          - {schedule_id: 1, floor_usd: 1000000, ceiling_usd: null, annual_rate: 0.00365}
      - &schedule
        input: ref('dim_pricing_schedule')
        rows:
          - {schedule_id: 1, minimum_annual_fee_usd: 3650}
      - input: ref('stg_billing__discounts')
        rows: []
    expect:
      rows:
        - {client_id: 1, gross_fee_usd: 40, fee_usd: 40}
        - {client_id: 2, gross_fee_usd: 10, fee_usd: 10}

  - name: a_discount_lowers_its_own_clients_fee_from_its_first_day
    model: fct_fee_accrual_daily
    overrides: *full_refresh
    given:
      - input: ref('fct_fee_basis_daily')
        format: csv
        rows: |
          basis_date,client_id,schedule_id,basis_usd
          2026-03-09,1,1,3000000
          2026-03-10,1,1,3000000
          2026-03-10,2,1,3000000
      - *tiers
      - *schedule
      - input: ref('stg_billing__discounts')
        rows:
          - {client_id: 1, discount_rate: 0.25, valid_from: "2026-03-10", valid_to: "2026-04-01"}
    expect:
      format: csv
      rows: |
        accrual_date,client_id,gross_fee_usd,fee_usd
        2026-03-09,1,40,40
        2026-03-10,1,40,30
        2026-03-10,2,40,40

  - name: a_clients_accounts_on_one_schedule_are_billed_together
    model: fct_fee_basis_daily
    given:
      - input: ref('int_billable_balances')
        format: sql
        rows: |
          select date '2026-03-10' as balance_date, 1 as client_id, 1 as schedule_id, 600 as billable_usd
          union all select date '2026-03-10', 1, 1, 400
          union all select date '2026-03-10', 1, 2, 50
    expect:
      rows:
        - {schedule_id: 1, account_count: 2, basis_usd: 1000}
        - {schedule_id: 2, account_count: 1, basis_usd: 50}
