# The check nearest to each of the twelve static rules, in the same order.
include: ^models/marts
manifest_checks:
  - {name: check_model_names, model_name_pattern: "^(fct|dim|rpt)_"}
  - {name: check_model_has_meta_keys, keys: [owner]}
  - {name: check_model_column_description_populated}
  - {name: check_model_has_contracts_enforced}
  - {name: check_model_has_unique_test}
  - {name: check_model_columns_have_relationship_tests, column_name_pattern: ^client_id$}
  - {name: check_model_column_has_specified_test, column_name_pattern: .*_status$, test_name: accepted_values}
  - {name: check_model_incremental_has_unique_key}
  - {name: check_model_columns_have_types}
  - {name: check_model_hard_coded_references}
  - {name: check_model_does_not_use_select_star}
  - {name: check_model_has_meta_keys, keys: [grain]}
