sources:
  - name: billing
    description: The billing system, copied every night.
    schema: raw_billing
    config:
      meta: {owner: billing-systems@example.com}
    tables:
      - name: clients
        columns:
          - name: contact_name
            config: {tags: [pii]}
          - name: contact_email
            config: {tags: [pii]}
      - name: accounts
      - name: pricing_schedules
      - name: pricing_tiers
      - name: discounts
      - name: invoices
