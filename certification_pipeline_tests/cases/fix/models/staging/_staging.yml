seeds:
  - name: orders
    columns:
      - {name: order_id, description: The number on the invoice.}
      - {name: amount, description: What one order cost.}
      - {name: day, description: TODO}
models:
  - name: stg_clients
    columns:
      - {name: name, description: "{{ doc('name') }}", config: {tags: [pii]}}
  - name: stg_days
    time_spine: {standard_granularity_column: day}
    columns: [{name: day, granularity: day}]
