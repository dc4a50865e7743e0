exposures:
  - name: month_end_fee_close
    label: Month-end fee close
    type: dashboard
    maturity: high
    url: https://bi.example.com/dashboards/month-end-fee-close
    description: Compares accrued fees with invoices before the books are closed.
    owner:
      name: Financial control
      email: financial-control@example.com
    depends_on:
      - ref('dim_client')
      - ref('dim_date')
      - ref('fct_fee_accrual_daily')
      - ref('fct_invoice')
