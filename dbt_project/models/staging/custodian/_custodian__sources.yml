sources:
  - name: custodian
    description: Files from the custodian bank.
    schema: raw_custodian
    config:
      meta: {owner: custody-operations@example.com}
    tables:
      - name: balances
        description: Each account's closing balance. Lands the next morning.
      - name: statements
        description: The custodian's sign-off of a day's balances. Lands two days after them.
