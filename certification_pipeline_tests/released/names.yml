commands:
  demo: [--ui]
  init: [--dbt-executable, --manifest, --profiles-dir, --project-dir, --target]
  doctor: [--catalog, --dbt-executable, --format, --ledger, --policy, --profiles-dir, --project-dir,
    --state-dir, --target]
  run: [--all, --catalog, --dbt-executable, --dry-run, --format, --keep-going, --ledger, --output,
    --policy, --profiles-dir, --project-dir, --publish, --repo, --state-dir, --target, --triage]
  check: [--all, --catalog, --changed-since, --dbt-executable, --format, --gate, --manifest, --output,
    --policy, --profiles-dir, --project-dir, --repo, --state-dir, --target]
  sql: [--all, --catalog, --default-database, --dialect, --fix, --format, --output, --policy, --publish,
    --state-dir]
  pull-request: [--catalog, --dbt-executable, --default-database, --dialect, --ledger, --profiles-dir,
    --project-dir, --state-dir, --target]
  status: [--at, --dbt-executable, --format, --ledger, --output, --profiles-dir, --project-dir, --repo,
    --state-dir]
  history: [--format, --ledger, --output, --profiles-dir, --project-dir, --repo, --state-dir]
  hold: [--ledger, --profiles-dir, --project-dir, --reason, --repo, --state-dir]
  release: [--ledger, --profiles-dir, --project-dir, --reason, --repo, --state-dir]
  audit: [--against, --format, --from, --ledger, --output, --project-dir, --rebuild, --repo, --state-dir,
    --to]
  explain: []
  eval: [--add, --cases, --format, --label, --ledger, --policy, --profiles-dir, --project-dir, --repo,
    --save-baseline, --state-dir]
  guard: [--catalog, --dbt-executable, --ledger, --output, --policy, --profiles-dir, --project-dir,
    --repo, --state-dir, --target]
  snapshot: [--catalog, --output, --platform]
  publish: [--catalog, --dbt-executable, --ledger, --profiles-dir, --project-dir, --repo, --state-dir]
policy_keys: [applies_to, static.prefixes, static.require_owner, static.require_column_docs, static.require_contract_enforced,
  static.required_tests.grain, static.required_tests.foreign_keys, static.required_tests.status, static.test_aliases,
  static.incremental.require_unique_key, static.incremental.require_partition_filter, static.forbid,
  catalog.required, catalog.pii_labels, sandbox.max_bytes_billed, sandbox.unestimated, sandbox.usd_per_tib,
  sandbox.permission_scope, sandbox.concurrency, sandbox.timeout_seconds, sandbox.compile_timeout_seconds,
  sandbox.memory_limit_mb, sandbox.partitions_to_test, sandbox.time_zone, sandbox.max_stale_partitions,
  sandbox.landing_lag, sandbox.sample_rows, sandbox.sample_columns, traceability.ticket_pattern, traceability.ignore,
  traceability.since, traceability.baseline, triage.allow_patch_paths, triage.max_patch_lines, triage.standards_file,
  triage.model, triage.usd_per_million_input_tokens, triage.usd_per_million_output_tokens, triage.max_turns,
  triage.max_tokens, triage.max_usd, triage.timeout_seconds, datahub.env, datahub.platform, datahub.platform_instance,
  datahub.dbt_platform_instance, datahub.tag, rules, waivers, waivers.model, waivers.rule, waivers.reason,
  waivers.approver, waivers.expires, waivers.column, waivers.table, valid_for_days, branch, daily_byte_budget,
  dbt.target, dbt.vars, overrides, overrides.models, overrides.sandbox]
rules: [naming, owner, column_docs, contract, grain_tests, foreign_key_tests, status_tests, incremental_unique_key,
  incremental_partition_filter, hardcoded_relations, select_star_in_final_cte, measure_additivity,
  phantom_column, phantom_table, deprecated_source, pii_propagation, unvetted_join, blast_radius,
  unparsed_sql, build, contract_mismatch, data_test, production_grain, stale_data, untraced_commit]
label_codes: [failed, code_changed, never_certified, inconclusive, head_unparsed, expired, waiver_expired,
  held, not_in_scope]
reason_codes: [waiting_for_production, no_rows, broken_view, no_tests, test_saw_no_rows, test_reads_no_candidate,
  unparsed_test, python_model, unsupported_warehouse, timeout, memory_limit, backend_error, connection_lost,
  rate_limited, quota_exceeded, warehouse_error, missing_result, cancelled, no_schema, daily_budget,
  database_locked, database_missing, database_unreadable, external_access, over_cap, cap_exceeded,
  resources_exceeded, no_estimate, partition_filter_required, writable_identity, no_credentials, not_authenticated,
  not_authorized, access_denied, permissions_unchecked, billing_disabled, wrong_location, compile_error,
  unparsed_sql, needs_connection, not_compiled, dbt_stopped, dbt_deps_failed, remote_unreachable,
  commit_missing, git_error, model_removed, no_branch, no_source, shallow_clone, baseline_not_found,
  ticket_pattern_too_slow, catalog_unreachable, catalog_timeout, catalog_unavailable, catalog_partial_data,
  catalog_bad_response, catalog_login_page, catalog_not_found, catalog_rejected, catalog_tls, catalog_unauthorized,
  catalog_forbidden, catalog_empty, catalog_required, ledger_unavailable, publish_not_kept, publish_overtaken,
  publish_unknown_dataset, publish_file_unwritable, webhook_undelivered, crashed, rule_crashed,
  earlier_gate, no_catalog, no_git]
report_keys: [schema_version, results, results.subject, results.verdict, results.mode, results.mode_reason,
  results.commit, results.fingerprint, results.gates, results.gates.gate, results.gates.status, results.gates.reason,
  results.gates.reason_code, results.gates.findings, results.gates.findings.rule, results.gates.findings.severity,
  results.gates.findings.message, results.gates.findings.name, results.gates.findings.path, results.gates.findings.line,
  results.gates.findings.remedy, results.gates.findings.suggestion, results.gates.findings.near_misses,
  results.gates.findings.urn, results.gates.findings.evidence, results.gates.findings.waiver, results.gates.findings.waiver.reason,
  results.gates.findings.waiver.approver, results.gates.findings.waiver.expires, results.gates.notes,
  results.gates.rules_off, results.gates.rules_not_run, results.gates.tests, results.gates.tests.test,
  results.gates.tests.status, results.gates.tests.failures, results.gates.tests.name, results.gates.tests.scope,
  results.gates.tests.message, results.gates.tests.reason_code, results.gates.tests.rows_excused,
  results.gates.tests.only_newest_partition, results.gates.tests.query, results.gates.tests.sample,
  results.gates.tests.sample.digest, results.gates.tests.sample.columns, results.gates.tests.sample.rows,
  results.gates.tests.sample.masked, results.gates.sandbox, results.gates.sandbox.warehouse, results.gates.sandbox.rows,
  results.gates.sandbox.window, results.gates.sandbox.window.column, results.gates.sandbox.window.granularity,
  results.gates.sandbox.window.start, results.gates.sandbox.window.description, results.gates.sandbox.waiting_for,
  results.gates.sandbox.comparison, results.gates.sandbox.comparison.production_rows, results.gates.sandbox.comparison.candidate_rows,
  results.gates.sandbox.comparison.totals, results.gates.sandbox.comparison.totals.column, results.gates.sandbox.comparison.totals.production,
  results.gates.sandbox.comparison.totals.candidate, results.gates.sandbox.comparison.added, results.gates.sandbox.comparison.removed,
  results.gates.sandbox.comparison.retyped, results.gates.sandbox.comparison.retyped.column, results.gates.sandbox.comparison.retyped.production,
  results.gates.sandbox.comparison.retyped.candidate, results.gates.sandbox.production_sample, results.gates.sandbox.production_sample.digest,
  results.gates.sandbox.production_sample.columns, results.gates.sandbox.production_sample.rows, results.gates.sandbox.production_sample.masked,
  results.gates.sandbox.access, results.gates.sandbox.access.identity, results.gates.sandbox.access.scope,
  results.gates.sandbox.jobs, results.gates.sandbox.jobs.id, results.gates.sandbox.jobs.purpose, results.gates.sandbox.jobs.url,
  results.gates.sandbox.jobs.bytes_estimated, results.gates.sandbox.jobs.bytes_billed, results.gates.sandbox.bytes_estimated,
  results.gates.sandbox.bytes_billed, results.gates.sandbox.cost_usd, results.gates.sandbox.scripts,
  results.gates.sandbox.scripts.sql, results.gates.sandbox.scripts.bytes_estimated, results.gates.commits,
  results.gates.commits.commit, results.gates.commits.subject, results.gates.commits.author, results.gates.commits.tickets,
  results.gates.commits.via, results.name, results.path, results.owner, results.relation, results.platform,
  results.compiled_sha256, results.run_id, results.started_by, results.started_at, results.finished_at,
  results.triage, results.triage.decided_by, results.triage.category, results.triage.summary, results.triage.evidence,
  results.triage.evidence.source, results.triage.evidence.ref, results.triage.evidence.excerpt, results.triage.confidence,
  results.triage.proposed_patch, results.triage.escalate_to, results.triage.details, results.triage.details.agent,
  results.triage.details.agent.model, results.triage.details.agent.prompt_version, results.triage.details.agent.input_tokens,
  results.triage.details.agent.output_tokens, results.triage.details.agent.cost_usd, results.triage.details.agent.reused,
  results.triage.details.verification, results.triage.details.verification.verified, results.triage.details.verification.reason,
  results.triage.details.verification.effect, results.triage.reason]
build_definitions: [project_dir, translator, bigquery, standalone, repo, profiles_dir, state_dir,
  ledger, catalog, dagster_url]
asset_keys: [certification_overview, certification/dim_clients, certification/fct_fees, certification/fct_orders,
  certification/fct_refunds, certification/rpt_totals]
checks: [static_gates, catalog, sandbox, traceability, certified]
jobs_sensors_and_schedules: [certification_daily, certification_hold, certification_hourly, certification_launch,
  certification_mirror, certification_release, certification_reload, certification_start_triage, certification_watch_branch]
