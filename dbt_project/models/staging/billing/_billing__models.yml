models:
  - name: stg_billing__clients
    description: One row for each client.
    columns:
      - name: contact_name
        config: {tags: [pii]}
      - name: contact_email
        config: {tags: [pii]}

  - name: stg_billing__accounts
    description: One row for each custody account.

  - name: stg_billing__pricing_schedules
    description: One row for each pricing schedule.

  - name: stg_billing__pricing_tiers
    description: One row for each tier of a schedule. A tier's ceiling is the next one's floor.

  - name: stg_billing__discounts
    description: >
      One row for each discount agreed with a client. It holds from `valid_from` up to, but not
      including, `valid_to`, which is the day on which its successor starts.

  - name: stg_billing__invoices
    description: One row for each invoice.

unit_tests:
  - name: a_discount_is_capped_and_may_have_no_end
    model: stg_billing__discounts
    overrides:
      vars: {largest_discount: 0.5}
    given:
      - input: source('billing', 'discounts')
        rows:
          - {id: 1, rate: 0.4, valid_to: "2026-04-01"}
          - {id: 2, rate: 0.6, valid_to: null}
    expect:
      rows:
        - {discount_id: 1, discount_rate: 0.4, valid_to: "2026-04-01"}
        - {discount_id: 2, discount_rate: 0.5, valid_to: "9999-12-31"}
