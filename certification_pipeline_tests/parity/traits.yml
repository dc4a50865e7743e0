# What a generated model may have. Each trait is merged into `BASE` in generate.py, and dbt says
# whether the result is sound. `$` is the model's name, and `@` refers to its parent.
# A model gets one of the `trials`, and one trait of each other group.

parents:
  table: {parent: "ref('stg_orders')"}
  view: {parent: "ref('stg_view')"}
  seed: {parent: "ref('orders')"}
  source: {parent: "source('raw', 'loaded')"}
  versioned: {parent: "ref('stg_versions', v=1)"}
  changed: {parent: "ref('up_$')", files: {models/up_$.sql: "select * from {{ ref('stg_orders') }}"}}
materializations:
  table: {config: {materialized: table}}
  view: {config: {materialized: view}}
  incremental: &incremental {config: {materialized: incremental, unique_key: id}}
contracts:
  none: {}
  enforced: &contract {config: {contract: {enforced: true}}}
names:
  plain: {}
  aliased: {config: {alias: Table_$, schema: other}}
  versioned: {entry: {versions: [{v: 1}]}}

trials:
  # The SQL
  semicolon: {tail: ;}
  semicolon_in_a_comment: {tail: "-- done;"}
  misspelt_column: {select: {qty: qyt}}
  bad_cast: {config: {materialized: table}, select: {qty: "status::int"}}
  column_twice: {select: {qty: "qty as qty, qty"}}
  undefined_macro: {select: {qty: "{{ no_such_macro() }}"}}
  missing_var: {select: {qty: "{{ var('nothing') if execute else 1 }}"}}
  raises: {head: "{% if execute %}{{ exceptions.raise_compiler_error('No.') }}{% endif %}"}
  warns: {head: "{% if execute %}{% do exceptions.warn('Hm.') %}{% endif %}"}
  which: {select: {id: "{{ 'null::int' if flags.WHICH == 'build' else 'id' }}"}}
  queries: {head: "{% set n = run_query('select 1')[0][0] if execute else 0 %}", select: {id: "id * {{ n }}"}}
  recursive: {head: "with recursive n(i) as (select 1 union all select i + 1 from n where i < 3)"}
  two_statements: {tail: "; select 1"}
  semicolon_then_a_comment: {tail: "; /* done */"}
  our_own_names:
    config: {contract: {enforced: false}}
    select: {failures: "1", flagged: "true", n: "2", n_records: "3", slice: "4", '"order by"': "5"}
    columns: {order by: {quote: true, data_tests: [not_null]}, n: {data_tests: [not_null]}}
  ordered_and_limited: {tail: order by qty desc limit 3}
  incremental_misspelt: {<<: *incremental, tail: "{% if is_incremental() %} and dya > 0 {% endif %}"}
  ephemeral_parent:
    parent: ref('up_$')
    files: {models/up_$.sql: "{{ config(materialized='ephemeral') }} from {{ ref('stg_orders') }}"}
  parent_fails_its_test:
    parent: ref('up_$')
    files:
      models/up_$.sql: from {{ ref('stg_orders') }}
      models/up_$.yml: "models: [{name: up_$, columns: [{name: note, data_tests: [not_null]}]}]"

  # Configs and hooks
  own_materialization: {config: {materialized: copied}}
  unknown_materialization: {config: {materialized: tabel}}
  own_strategy: {config: {materialized: incremental, incremental_strategy: nothing_new}}
  unknown_strategy: {config: {materialized: incremental, incremental_strategy: upsert}}
  key_misspelt: {config: {materialized: incremental, unique_key: [id, dya]}}
  merges: {config: {materialized: incremental, incremental_strategy: merge, unique_key: id, merge_exclude_columns: [day]}}
  unique_index: {config: {materialized: table, indexes: [{columns: [status], unique: true}]}}
  header_macro: {config: {materialized: table, sql_header: "create or replace temp macro m_$(x) as x;"}, select: {qty: m_$(qty)}}
  pre_hook_variable: {config: {materialized: table, pre_hook: set variable v_$ = 1}, select: {id: "id * getvariable('v_$')"}}
  pre_hook_broken: {config: {pre_hook: select nothing}}
  post_hook_edits: {config: {materialized: table, post_hook: "update {{ this }} set qty = 0"}}
  post_hook_breaks_a_test: {config: {materialized: table, post_hook: "update {{ this }} set id = 1"}}
  post_hook_index: {config: {materialized: table, post_hook: "create index i_$ on {{ this }} (id, qty)"}}
  post_hook_broken_index: {config: {materialized: table, post_hook: "create index i_$ on {{ this }} (qyt)"}}
  post_hook_broken_query: {config: {materialized: table, post_hook: "select qyt from {{ this }}"}}
  post_hook_edits_a_view: {config: {materialized: view, post_hook: "update {{ this }} set qty = 0"}}
  post_hook_misspelt: {config: {materialized: table, post_hook: "delete from {{ this }} where qyt = 0"}}
  documented: {config: {persist_docs: {relation: true, columns: true}}, entry: {description: "It's $$ fine."}}
  granted: {config: {grants: {select: [nobody]}}}

  # Contracts and constraints
  type_alias: {<<: *contract, columns: {qty: {data_type: int4}, status: {data_type: string}}}
  type_differs: {<<: *contract, columns: {qty: {data_type: bigint}}}
  scale_differs: {<<: *contract, columns: {price: {data_type: "decimal(12, 1)"}}}
  bare_numeric: {<<: *contract, select: {price: "price::numeric"}, columns: {price: {data_type: numeric}}}
  column_lacking: {<<: *contract, columns: {extra: {data_type: int}}}
  column_surplus: {<<: *contract, select: {extra: "1"}}
  no_type_aliases: {config: {contract: {enforced: true, alias_types: false}}, columns: {status: {data_type: text}}}
  float_for_double: {<<: *contract, select: {price: "price::double"}, columns: {price: {data_type: float}}}
  zone_differs: {<<: *contract, select: {day: "day::timestamptz"}, columns: {day: {data_type: timestamp}}}
  not_null_breaks: {config: &stored {materialized: table, contract: {enforced: true}}, columns: {note: {constraints: [{type: not_null}]}}}
  check_holds: {config: *stored, columns: {qty: {constraints: [{type: check, expression: qty > 0}]}}}
  check_breaks: {config: *stored, entry: {constraints: [{type: check, expression: qty > id}]}}
  check_without_a_contract: {config: {materialized: table, contract: {enforced: false}}, columns: {qty: {constraints: [{type: check, expression: qty < 0}]}}}
  primary_key: {config: *stored, entry: {constraints: [{type: primary_key, columns: [id, day]}]}}
  unique_breaks: {config: *stored, columns: {status: {constraints: [{type: unique}]}}}
  key_into_no_key: {config: *stored, columns: {qty: {constraints: [{type: foreign_key, to: "ref('stg_orders')", to_columns: [id]}]}}}

  # Data tests
  nulls: {columns: {note: {data_tests: [not_null]}}}
  nulls_left_out: {columns: {note: {data_tests: [not_null: {config: {where: id = 1}}]}}}
  only_warns: {columns: {note: {data_tests: [not_null: {config: {severity: warn}}]}}}
  under_the_threshold: {columns: {note: {data_tests: [not_null: {config: {error_if: "> 5", warn_if: "> 4"}}]}}}
  limited: {columns: {note: {data_tests: [not_null: {config: {limit: 1, error_if: "> 1", warn_if: "> 1"}}]}}}
  fail_calc: {columns: {status: {data_tests: [unique: {config: {fail_calc: sum(n_records), error_if: "> 2"}}]}}}
  fail_calc_null: {columns: {qty: {data_tests: [not_null: {config: {fail_calc: sum(qty)}}]}}}
  disabled: {columns: {note: {data_tests: [not_null: {config: {enabled: false}}]}}}
  test_of_no_column: {entry: {data_tests: [not_null: {arguments: {column_name: qyt}, config: {severity: warn}}]}}
  stores_failures: {columns: {qty: {data_tests: [not_null: {config: {store_failures: true}}]}}}
  stores_failures_wrongly: {columns: {qty: {data_tests: [not_null: {config: {store_failures: true, store_failures_as: tabel}}]}}}
  limit_zero: {columns: {note: {data_tests: [not_null: {config: {limit: 0}}]}}}
  threshold_broken: {columns: {qty: {data_tests: [not_null: {config: {warn_if: "5"}}]}}}
  wants_failures: {columns: {qty: {data_tests: [not_null: {config: {error_if: "= 0"}}]}}}
  where_misspelt: {columns: {qty: {data_tests: [not_null: {config: {where: qyt > 0}}]}}}
  values_of_another_type: {columns: {qty: {data_tests: [accepted_values: {arguments: {values: [one]}}]}}}
  singular_of_two: {files: {tests/t_$.sql: "select id from {{ ref('$') }} except select id + 1 from {{ ref('stg_orders') }}"}}
  singular_with_a_column_twice: {files: {tests/t_$.sql: "select id, id from {{ ref('$') }} where false -- none"}}
  accepted: {columns: {status: {data_tests: [accepted_values: {arguments: {values: [open, paid]}}]}}}
  not_accepted: {columns: {qty: {data_tests: [accepted_values: {arguments: {values: [1, 2], quote: false}}]}}}
  related: {columns: {qty: {data_tests: [relationships: {arguments: {to: "ref('stg_orders')", field: id}}]}}}
  singular: {files: {tests/t_$.sql: "from {{ ref('$') }} where qty > 2"}}
  singular_semicolon: {files: {tests/t_$.sql: "from {{ ref('$') }} where false;"}}
  declared_elsewhere:
    select: {qty: qty + 1}
    files:
      models/beside_$.sql: select 1 as qty
      models/beside_$.yml: >-
        models: [{name: beside_$, columns: [{name: qty, data_tests:
        [relationships: {arguments: {to: "ref('$')", field: qty}}]}]}]
  reads_the_columns: {entry: {data_tests: [all_filled]}}
  decided_while_compiling: {entry: {data_tests: [has_column: {arguments: {name: qyt}}]}}

  # Unit tests
  dicts: &unit
    select: {qty: qty * 2}
    unit: {given: [{input: "@", rows: [{id: 1, qty: 2}, {id: 2}]}], expect: {rows: [{id: 2, qty: null}, {id: 1, qty: 4}]}}
  dicts_differ: {<<: *unit, select: {qty: qty * 3}}
  row_twice: {unit: {given: [{input: "@", rows: [{id: 1}, {id: 1}]}], expect: {rows: [{id: 1}]}}}
  none_expected: {unit: {given: [{input: "@", rows: [{id: 1}]}], expect: {rows: []}}}
  none_given: {unit: {given: [{input: "@", rows: []}], expect: {rows: []}}}
  seed_as_it_is: {parent: "ref('orders')", unit: {given: [{input: "@"}], expect: {rows: [{id: 1}, {id: 2}, {id: 3}]}}}
  expected_of_another_type: {unit: {given: [{input: "@", rows: [{id: 1}]}], expect: {rows: [{id: one}]}}}
  instants:
    config: {contract: {enforced: false}}
    select: {day: "day::timestamptz", note: qty > 1, status: "{'a': id}"}
    unit: {given: [{input: "@", rows: [{id: 1, day: 2026-01-31, qty: 2}]}], expect: {rows: [{day: 2026-01-31, note: true}]}}
  header_in_a_unit_test:
    config: {materialized: table, sql_header: "create or replace temp macro m_$(x) as x;"}
    select: {qty: m_$(qty)}
    unit: {given: [{input: "@", rows: [{qty: 1}]}], expect: {rows: [{qty: 1}]}}
  input_not_given: {unit: {given: [], expect: {rows: [{id: 1}]}}}
  given_misspelt: {unit: {given: [{input: "@", rows: [{di: 1}]}], expect: {rows: [{id: 1}]}}}
  expected_misspelt: {unit: {given: [{input: "@", rows: [{id: 1}]}], expect: {rows: [{di: 1}]}}}
  ragged_rows: {unit: {given: [{input: "@", rows: [{id: 1}, {id: 2, qty: 2}]}], expect: {rows: [{id: 1}, {id: 2, qty: 2}]}}}
  spelled_otherwise:
    unit:
      given: [{input: "@", rows: [{id: 1, price: "1.5", day: 2026-01-31, note: "it's"}]}]
      expect: {rows: [{ID: "1", price: 1.50, day: "2026-01-31", note: "it's"}]}
  padded_text: {unit: {given: [{input: "@", rows: [{note: "a "}]}], expect: {rows: [{note: a}]}}}
  empty_text: {unit: {given: [{input: "@", rows: [{note: ""}]}], expect: {rows: [{note: null}]}}}
  float_sum:
    config: {contract: {enforced: false}}
    select: {price: "price::double + 0.2::double"}
    unit: {given: [{input: "@", rows: [{price: 0.1}]}], expect: {rows: [{price: 0.3}]}}
  nested:
    config: {contract: {enforced: false}}
    select: {note: "[id, qty]"}
    unit: {given: [{input: "@", rows: [{id: 1, qty: 2}]}], expect: {rows: [{note: "[1, 2]"}]}}
  csv: {unit: {given: [{input: "@", format: csv, rows: "id,note\n1,\n"}], expect: {format: csv, rows: "id,note\n1,\n"}}}
  csv_file_differs:
    files: {tests/fixtures/f_$.csv: "id,qty\n1,5\n"}
    unit: {given: [{input: "@", format: csv, fixture: f_$}], expect: {rows: [{qty: 6}]}}
  sql_file:
    files: {tests/fixtures/f_$.sql: &row "select 1 id, 2 qty, 1.5 price, current_date as day, 'open' status, 'a' note"}
    unit: {given: [{input: "@", format: sql, fixture: f_$}], expect: {format: sql, fixture: f_$}}
  sql_in_another_order:
    unit:
      given: [{input: "@", format: sql, rows: *row}]
      expect: {format: sql, rows: "select 2 qty, 1 id, 1.5 price, current_date as day, 'open' status, 'a' note"}
  sql_of_some_columns: {unit: {given: [{input: "@", format: sql, rows: *row}], expect: {format: sql, rows: select 1 as id}}}
  ephemeral_input:
    parent: ref('up_$')
    files: {models/up_$.sql: "{{ config(materialized='ephemeral') }} from {{ ref('stg_orders') }}"}
    unit: {given: [{input: "@", format: sql, rows: *row}], expect: {rows: [{qty: 2}]}}
  ephemeral_input_as_dicts:
    parent: ref('up_$')
    files: {models/up_$.sql: "{{ config(materialized='ephemeral') }} from {{ ref('stg_orders') }}"}
    unit: {given: [{input: "@", rows: [{qty: 2}]}], expect: {rows: [{qty: 2}]}}
  overrides:
    select: {qty: "qty * {{ var('n', 1) }} * {{ env_var('PARITY_N', '1') }} * {{ one() }}"}
    unit:
      overrides: {vars: {n: 2}, env_vars: {PARITY_N: "3"}, macros: {one: 5}}
      given: [{input: "@", rows: [{qty: 1}]}]
      expect: {rows: [{qty: 30}]}
  retyped_by_its_fixture:
    config: {contract: {enforced: false}}
    select: {qty: "{{ one() }}"}
    unit: {overrides: {macros: {one: "'many'"}}, given: [{input: "@", rows: [{id: 1}]}], expect: {rows: [{qty: many}]}}
  this:
    <<: *incremental
    unit:
      overrides: {macros: {is_incremental: true}}
      given: [{input: "@", rows: [{id: 1}, {id: 2}]}, {input: this, rows: [{id: 1}]}]
      expect: {rows: [{id: 2}]}
  one_version:
    entry: {versions: [{v: 1}]}
    unit: {versions: {include: [1]}, given: [{input: "@", rows: [{id: 1}]}], expect: {rows: [{id: 2}]}}
  disabled_unit_test: {unit: {config: {enabled: false}, given: [{input: "@", rows: []}], expect: {rows: [{id: 1}]}}}
