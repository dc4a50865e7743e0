models:
  - name: stg_custodian__balances
    description: One row for each account and day.

  - name: stg_custodian__statements
    description: One row for each day that the custodian has signed off.
