unit_tests:
  - name: an_account_is_billed_while_open_and_on_cash_only_where_agreed
    description: >
      The opening day is billed, and the closing day is not. Account 1 is on a schedule that bills
      cash, and account 2 is not.
    model: int_billable_balances
    given:
      - input: ref('stg_custodian__balances')
        format: csv
        rows: |
          account_id,balance_date,securities_usd,cash_usd
          1,2026-03-09,900,30
          1,2026-03-10,1000,40
          1,2026-03-11,1100,50
          1,2026-03-12,1200,60
          2,2026-03-12,5000,70
      - input: ref('dim_account')
        rows:
          - {account_id: 1, schedule_id: 1, opened_date: "2026-03-10", closed_date: "2026-03-12"}
          - {account_id: 2, schedule_id: 2, opened_date: "2026-01-01", closed_date: null}
      - input: ref('dim_pricing_schedule')
        rows:
          - {schedule_id: 1, bills_cash: true}
          - {schedule_id: 2, bills_cash: false}
    expect:
      format: csv
      rows: |
        account_id,balance_date,billable_usd
        1,2026-03-10,1040.00
        1,2026-03-11,1150.00
        2,2026-03-12,5000.00
