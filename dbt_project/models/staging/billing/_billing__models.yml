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
