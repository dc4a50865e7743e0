"""Each reason why a gate could not find out: what to do, and what triage calls it."""

from typing import NamedTuple

from certification_pipeline.report.triage import Category


class Reason(NamedTuple):
    category: Category | None
    """None where only a look at the code can tell."""
    what_to_do: str


def _each(codes: str, category: Category | None, what_to_do: str) -> dict[str, Reason]:
    return dict.fromkeys(codes.split(), Reason(category, what_to_do))


def _passing(codes: str, what_to_do: str) -> dict[str, Reason]:
    return _each(codes, "transient", what_to_do)


def _set_up(codes: str, what_to_do: str) -> dict[str, Reason]:
    """These stay until someone changes the project, the policy or an account."""
    return _each(codes, "standards_violation", what_to_do)


REASONS: dict[str, Reason] = {
    # The sandbox
    **_passing(
        "waiting_for_production",
        "Build the table that it names. Dagster runs the model again after that build, or hourly.",
    ),
    **_each("no_rows", None, "The model returns nothing. Check its filters, then its inputs."),
    **_each(
        "broken_view",
        "upstream_schema_change",
        "What the view reads has changed. Mend the view's model or its source, and rebuild it.",
    ),
    **_set_up("no_tests", "Give the model a data test."),
    **_each(
        "test_saw_no_rows",
        "test_definition_wrong",
        "Widen the test's `where`. If it reads a date var, set that under `dbt.vars`.",
    ),
    **_each(
        "test_reads_no_candidate unparsed_test",
        "test_definition_wrong",
        "Make the test one plain query that reads the model through `ref()` or `model`.",
    ),
    **_set_up(
        "python_model unsupported_warehouse",
        "The sandbox runs SQL models on BigQuery and DuckDB. Leave it out of `applies_to`.",
    ),
    **_passing("timeout memory_limit", "Run it again. If it recurs, raise the limit it names."),
    **_passing(
        "backend_error connection_lost rate_limited quota_exceeded warehouse_error missing_result"
        " cancelled no_schema",
        "Run it again. If it recurs, look at the warehouse's status and the job's page.",
    ),
    **_passing("daily_budget", "Wait for 00:00 UTC, or raise `daily_byte_budget`."),
    **_passing("database_locked", "Let the program that writes to the DuckDB file finish."),
    **_passing("database_missing database_unreadable", "Build production, or mend the profile."),
    **_set_up("external_access", "Load the file into a table upstream. The sandbox reads none."),
    **_set_up(
        "over_cap cap_exceeded resources_exceeded",
        "Make the model read less, or raise `sandbox.max_bytes_billed` under `overrides`.",
    ),
    **_set_up("no_estimate", "Set `sandbox.unestimated: run_under_cap` if you accept that."),
    **_set_up("partition_filter_required", "Give the test a `where` on the partition column."),
    **_set_up(
        "writable_identity", "Revoke the permission it names, or run as a read-only account."
    ),
    **_set_up(
        "no_credentials not_authenticated not_authorized access_denied permissions_unchecked"
        " billing_disabled wrong_location",
        "Mend the dbt target or the account's roles. `certify doctor` tests them.",
    ),
    # Reading the project
    **_each(
        "compile_error unparsed_sql",
        None,
        "Mend the SQL. If the warehouse accepts it as it is, waive `unparsed_sql`.",
    ),
    **_set_up("needs_connection", "Use `certify run`, which connects, or waive `unparsed_sql`."),
    **_passing("not_compiled dbt_stopped dbt_deps_failed", "Run it again, then try dbt by itself."),
    **_passing(
        "remote_unreachable commit_missing git_error model_removed",
        "Run it again. If it recurs, check that `git fetch` works as that user.",
    ),
    **_set_up("no_branch", "Set the policy's `branch` to one that exists."),
    **_set_up("no_source", "Run it in the project's folder, with its packages installed."),
    **_set_up("shallow_clone", "Run `git fetch --unshallow`."),
    **_set_up("baseline_not_found ticket_pattern_too_slow", "Mend `traceability` in the policy."),
    # The catalog
    **_passing(
        "catalog_unreachable catalog_timeout catalog_unavailable catalog_partial_data"
        " catalog_bad_response catalog_login_page catalog_not_found catalog_rejected catalog_tls",
        "Run it again when DataHub answers. `--catalog` must be the URL of its API (GMS).",
    ),
    **_set_up("catalog_unauthorized catalog_forbidden", "Set or renew `DATAHUB_GMS_TOKEN`."),
    **_set_up("catalog_empty", "Check `platform`, `env` and `platform_instance` under `datahub`."),
    **_set_up("catalog_required", "Name the catalog with `--catalog` or `CERTIFY_CATALOG`."),
    # The record, and its delivery
    **_passing("ledger_unavailable", "Run it again when the ledger's database answers."),
    **_passing(
        "publish_not_kept publish_overtaken publish_unknown_dataset publish_file_unwritable"
        " webhook_undelivered",
        "The verdict is safe in the ledger. `certify publish` delivers it, as Dagster does hourly.",
    ),
    **_passing("crashed rule_crashed", "This is a bug. Run it again, and report the message."),
}
