# The expected figures are worked out from the fee rules, not copied from the models' output.
unit_tests:
  - name: each_tier_prices_only_its_own_part
    description: >
      3,000,000 pays 0.73% on the first million and 0.365% on the rest, which is 14,600 a year.
      100,000 would pay 730, so the minimum of 3,650 applies. On the other schedule, 10,000,000
      pays a flat 0.365%, which is 36,500.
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
          2026-03-10,3,2,10000000
      - &tiers
        input: ref('stg_billing__pricing_tiers')
        rows:
          - {schedule_id: 1, floor_usd: 0, ceiling_usd: 1000000, annual_rate: 0.0073}
          - {schedule_id: 1, floor_usd: 1000000, ceiling_usd: null, annual_rate: 0.00365}
          - {schedule_id: 2, floor_usd: 0, ceiling_usd: null, annual_rate: 0.00365}
      - &schedules
        input: ref('dim_pricing_schedule')
        rows:
          - {schedule_id: 1, minimum_annual_fee_usd: 3650}
          - {schedule_id: 2, minimum_annual_fee_usd: 7300}
      - &no_discounts
        input: ref('stg_billing__discounts')
        rows: []
    expect:
      rows:
        - {client_id: 1, gross_fee_usd: 40, fee_usd: 40}
        - {client_id: 2, gross_fee_usd: 10, fee_usd: 10}
        - {client_id: 3, gross_fee_usd: 100, fee_usd: 100}

  - name: the_yearly_fee_is_rounded_to_a_cent_and_then_the_daily_fee
    description: >
      At 0.73%, 750,249.90 pays 5,476.82 a year, a 365th of which is just under 15.005.
      Twenty cents more pays 5,476.83, a 365th of which is just over it.
    model: fct_fee_accrual_daily
    overrides: *full_refresh
    given:
      - input: ref('fct_fee_basis_daily')
        format: csv
        rows: |
          basis_date,client_id,schedule_id,basis_usd
          2026-03-10,1,1,750249.90
          2026-03-10,2,1,750250.10
      - *tiers
      - *schedules
      - *no_discounts
    expect:
      rows:
        - {client_id: 1, gross_fee_usd: 15.00, fee_usd: 15.00}
        - {client_id: 2, gross_fee_usd: 15.01, fee_usd: 15.01}

  - name: a_discount_lowers_its_own_clients_fee_from_its_first_day
    description: >
      A discount holds up to the day before `valid_to`. The fee of 40 a day is 30 with a quarter
      off, and 35 with an eighth off.
    model: fct_fee_accrual_daily
    overrides: *full_refresh
    given:
      - input: ref('fct_fee_basis_daily')
        format: csv
        rows: |
          basis_date,client_id,schedule_id,basis_usd
          2026-03-09,1,1,3000000
          2026-03-10,1,1,3000000
          2026-03-11,1,1,3000000
          2026-03-12,1,1,3000000
          2026-03-10,2,1,3000000
      - *tiers
      - *schedules
      - input: ref('stg_billing__discounts')
        rows:
          - {client_id: 1, discount_rate: 0.25, valid_from: "2026-03-10", valid_to: "2026-03-11"}
          - {client_id: 1, discount_rate: 0.125, valid_from: "2026-03-11", valid_to: "2026-03-12"}
    expect:
      format: csv
      rows: |
        accrual_date,client_id,discount_rate,gross_fee_usd,fee_usd
        2026-03-09,1,0,40,40
        2026-03-10,1,0.25,40,30
        2026-03-11,1,0.125,40,35
        2026-03-12,1,0,40,40
        2026-03-10,2,0,40,40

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
