# The marts.
version: 2

models:
  - name: dim_clients  # the only dimension
    meta: {team: 'sales'}
    columns:
      - name: client_id
        tests: [unique, not_null]

  - name: fct_orders
    description: >
      One row for
      each order.
    config:
      meta: &finance
        owner: finance@example.com
    columns:
      - &order_id
        name: order_id
        data_tests:
          - unique
          - not_null

  - name: fct_daily
    config:
      meta: *finance

  - name: rpt_joined
    columns: [*order_id]

  - name: rpt_repeated
    constraints: [{type: primary_key, columns: [client_id]}]

  - name: rpt_keyed
    columns:
      - {name: order_id, constraints: [{type: primary_key}]}

  - name: rpt_stale
    columns:
      - {name: number, data_type: int}
      - {name: third, data_type: integer}

  - name: rpt_gone
    columns:
      - {name: dropped, description: No longer returned.}

  - name: rpt_versions
    columns:
      - {name: order_id, data_tests: [unique, not_null]}
    versions: [{v: 1}, {v: 2}]

semantic_models:
  - name: entity
    model: ref('rpt_entity')
    entities: [{name: sale, type: primary, expr: order_id}]
