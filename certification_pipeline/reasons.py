"""Each reason why something could not be found out: what to do, and what triage calls it."""

from enum import StrEnum
from typing import Literal, NamedTuple, Self

Category = Literal[
    "model_logic_bug",
    "upstream_data_issue",
    "test_definition_wrong",
    "upstream_schema_change",
    "standards_violation",
    "transient",
]


class Advice(NamedTuple):
    what_to_do: str
    category: Category | None = None
    """None where only a look at the code can tell."""


def _passing(what_to_do: str) -> Advice:
    return Advice(what_to_do, "transient")


def _set_up(what_to_do: str) -> Advice:
    """These stay until someone changes the project, the policy or an account."""
    return Advice(what_to_do, "standards_violation")


_PLAIN_TEST = Advice(
    "Make the test one plain query that reads the model through `ref()` or `model`.",
    "test_definition_wrong",
)
_SQL_ONLY = _set_up(
    "The sandbox runs SQL models on BigQuery, DuckDB and PostgreSQL. Leave it out of `applies_to`."
)
_RAISE_THE_LIMIT = _passing("Run it again. If it recurs, raise the limit it names.")
_WAREHOUSE_TROUBLE = _passing(
    "Run it again. If it recurs, look at the warehouse's status and the job's page."
)
_NO_DATABASE = _passing("Build production, or mend the profile.")
_READ_LESS = _set_up(
    "Make the model read less, or raise `sandbox.max_bytes_billed` under `overrides`."
)
_MEND_THE_ACCOUNT = _set_up(
    "Mend the dbt target or the account's roles. `certify doctor` tests them."
)
_DBT_TROUBLE = _passing("Run it again, then try dbt by itself.")
_GIT_TROUBLE = _passing("Run it again. If it recurs, check that `git fetch` works as that user.")
_MEND_TRACEABILITY = _set_up("Mend `traceability` in the policy.")
_CATALOG_TROUBLE = _passing(
    "Run it again when DataHub answers. `--catalog` must be the URL of its API (GMS)."
)
_RENEW_THE_TOKEN = _set_up("Set or renew `DATAHUB_GMS_TOKEN`.")
_UNDELIVERED = _passing(
    "The verdict is safe in the ledger. `certify publish` delivers it, as Dagster does hourly."
)
_BUG = _passing("This is a bug. Run it again, and report the message.")


class Reason(StrEnum):
    """A report stores the code as text, so a record outlives a code that is retired."""

    advice: Advice

    def __new__(cls, code: str, advice: Advice) -> Self:
        reason = str.__new__(cls, code)
        reason._value_, reason.advice = code, advice
        return reason

    @classmethod
    def of(cls, stored: str | None) -> Self | None:
        return next((reason for reason in cls if reason == stored), None)

    # The sandbox
    WAITING_FOR_PRODUCTION = (
        "waiting_for_production",
        _passing("Build the table that it names. Dagster runs the model again after that build."),
    )
    NO_ROWS = "no_rows", Advice("The model returns nothing. Check its filters, then its inputs.")
    BROKEN_VIEW = (
        "broken_view",
        Advice(
            "What the view reads has changed. Mend the view's model or its source, and rebuild it.",
            "upstream_schema_change",
        ),
    )
    UNRUNNABLE_HOOK = (
        "unrunnable_hook",
        _set_up("Move what the hook does into the model's SQL, or upstream."),
    )
    NO_TESTS = "no_tests", _set_up("Give the model a data test.")
    TEST_SAW_NO_ROWS = (
        "test_saw_no_rows",
        Advice(
            "Widen the test's `where`. If it reads a date var, set that under `dbt.vars`.",
            "test_definition_wrong",
        ),
    )
    TEST_READS_NO_CANDIDATE = "test_reads_no_candidate", _PLAIN_TEST
    UNPARSED_TEST = "unparsed_test", _PLAIN_TEST
    PYTHON_MODEL = "python_model", _SQL_ONLY
    UNSUPPORTED_WAREHOUSE = "unsupported_warehouse", _SQL_ONLY
    TIMEOUT = "timeout", _RAISE_THE_LIMIT
    MEMORY_LIMIT = "memory_limit", _RAISE_THE_LIMIT
    BACKEND_ERROR = "backend_error", _WAREHOUSE_TROUBLE
    CONNECTION_LOST = "connection_lost", _WAREHOUSE_TROUBLE
    RATE_LIMITED = "rate_limited", _WAREHOUSE_TROUBLE
    QUOTA_EXCEEDED = "quota_exceeded", _WAREHOUSE_TROUBLE
    WAREHOUSE_ERROR = "warehouse_error", _WAREHOUSE_TROUBLE
    MISSING_RESULT = "missing_result", _WAREHOUSE_TROUBLE
    CANCELLED = "cancelled", _WAREHOUSE_TROUBLE
    NO_SCHEMA = "no_schema", _WAREHOUSE_TROUBLE
    DAILY_BUDGET = "daily_budget", _passing("Wait for 00:00 UTC, or raise `daily_byte_budget`.")
    DATABASE_LOCKED = (
        "database_locked",
        _passing("Let the build, or whatever else writes to the database, finish."),
    )
    READ_ONLY_SERVER = "read_only_server", _set_up("Point the dbt target at the primary server.")
    DATABASE_MISSING = "database_missing", _NO_DATABASE
    DATABASE_UNREADABLE = "database_unreadable", _NO_DATABASE
    EXTERNAL_ACCESS = (
        "external_access",
        _set_up("Load the file into a table upstream. The sandbox reads none."),
    )
    OVER_CAP = "over_cap", _READ_LESS
    CAP_EXCEEDED = "cap_exceeded", _READ_LESS
    RESOURCES_EXCEEDED = "resources_exceeded", _READ_LESS
    NO_ESTIMATE = (
        "no_estimate",
        _set_up("Set `sandbox.unestimated: run_under_cap` if you accept that."),
    )
    PARTITION_FILTER_REQUIRED = (
        "partition_filter_required",
        _set_up("Give the test a `where` on the partition column."),
    )
    WRITABLE_IDENTITY = (
        "writable_identity",
        _set_up("Revoke the permission it names, or run as a read-only account."),
    )
    NO_CREDENTIALS = "no_credentials", _MEND_THE_ACCOUNT
    NOT_AUTHENTICATED = "not_authenticated", _MEND_THE_ACCOUNT
    NOT_AUTHORIZED = "not_authorized", _MEND_THE_ACCOUNT
    ACCESS_DENIED = "access_denied", _MEND_THE_ACCOUNT
    PERMISSIONS_UNCHECKED = "permissions_unchecked", _MEND_THE_ACCOUNT
    BILLING_DISABLED = "billing_disabled", _MEND_THE_ACCOUNT
    WRONG_LOCATION = "wrong_location", _MEND_THE_ACCOUNT
    # Reading the project
    COMPILE_ERROR = (
        "compile_error",
        Advice("Mend what dbt reports. `dbt compile` shows the same error."),
    )
    UNPARSED_SQL = (
        "unparsed_sql",
        Advice("Mend the SQL. If the warehouse accepts it as it is, waive `unparsed_sql`."),
    )
    NEEDS_CONNECTION = (
        "needs_connection",
        _set_up("Use `certify run`, which connects, or waive `unparsed_sql`."),
    )
    NOT_COMPILED = "not_compiled", _DBT_TROUBLE
    DBT_STOPPED = "dbt_stopped", _DBT_TROUBLE
    DBT_DEPS_FAILED = "dbt_deps_failed", _DBT_TROUBLE
    REMOTE_UNREACHABLE = "remote_unreachable", _GIT_TROUBLE
    COMMIT_MISSING = "commit_missing", _GIT_TROUBLE
    GIT_ERROR = "git_error", _GIT_TROUBLE
    MODEL_REMOVED = "model_removed", _GIT_TROUBLE
    NO_BRANCH = "no_branch", _set_up("Set the policy's `branch` to one that exists.")
    NO_SOURCE = "no_source", _set_up("Run it in the project's folder, with its packages installed.")
    SOURCE_MISSING = (
        "source_missing",
        _set_up(
            "Run `git submodule update --init --recursive` or `git lfs pull`, or commit the file."
        ),
    )
    SHALLOW_CLONE = "shallow_clone", _set_up("Run `git fetch --unshallow`.")
    BASELINE_NOT_FOUND = "baseline_not_found", _MEND_TRACEABILITY
    TICKET_PATTERN_TOO_SLOW = "ticket_pattern_too_slow", _MEND_TRACEABILITY
    # The catalog
    CATALOG_UNREACHABLE = "catalog_unreachable", _CATALOG_TROUBLE
    CATALOG_TIMEOUT = "catalog_timeout", _CATALOG_TROUBLE
    CATALOG_UNAVAILABLE = "catalog_unavailable", _CATALOG_TROUBLE
    CATALOG_PARTIAL_DATA = "catalog_partial_data", _CATALOG_TROUBLE
    CATALOG_BAD_RESPONSE = "catalog_bad_response", _CATALOG_TROUBLE
    CATALOG_LOGIN_PAGE = "catalog_login_page", _CATALOG_TROUBLE
    CATALOG_NOT_FOUND = "catalog_not_found", _CATALOG_TROUBLE
    CATALOG_REJECTED = "catalog_rejected", _CATALOG_TROUBLE
    CATALOG_TLS = "catalog_tls", _CATALOG_TROUBLE
    CATALOG_UNAUTHORIZED = "catalog_unauthorized", _RENEW_THE_TOKEN
    CATALOG_FORBIDDEN = "catalog_forbidden", _RENEW_THE_TOKEN
    CATALOG_EMPTY = (
        "catalog_empty",
        _set_up("Check `platform`, `env` and `platform_instance` under `datahub`."),
    )
    CATALOG_REQUIRED = (
        "catalog_required",
        _set_up("Name the catalog with `--catalog` or `CERTIFY_CATALOG`."),
    )
    # Comparing two commits
    BASE_DOES_NOT_BUILD = (
        "base_does_not_build",
        Advice("Compare with a commit at which the model builds."),
    )
    NOT_REPEATABLE = (
        "not_repeatable",
        Advice("Make the key and the measures follow from the inputs alone.", "model_logic_bug"),
    )
    FAILS_UNCHANGED = (
        "fails_unchanged",
        Advice("Mend the model until `certify run` passes it, then mutate it again."),
    )
    ONLY_DBT_BUILDS = (
        "only_dbt_builds",
        Advice("Build it with dbt in a development schema, and compare there."),
    )
    # The record, and its delivery
    LEDGER_UNAVAILABLE = (
        "ledger_unavailable",
        _passing("Run it again when the ledger's database answers."),
    )
    PUBLISH_NOT_KEPT = "publish_not_kept", _UNDELIVERED
    PUBLISH_OVERTAKEN = "publish_overtaken", _UNDELIVERED
    PUBLISH_UNKNOWN_DATASET = "publish_unknown_dataset", _UNDELIVERED
    PUBLISH_FILE_UNWRITABLE = "publish_file_unwritable", _UNDELIVERED
    PUBLISH_OTHER_LEDGER = (
        "publish_other_ledger",
        _set_up(
            "Name the team's ledger with `--ledger`. If this one replaces it, run "
            "`certify publish --take-over`."
        ),
    )
    WEBHOOK_UNDELIVERED = "webhook_undelivered", _UNDELIVERED
    CRASHED = "crashed", _BUG
    RULE_CRASHED = "rule_crashed", _BUG
    NO_SSH_KEYGEN = "no_ssh_keygen", _set_up("Install OpenSSH's client, 8.7 or later.")
    # A step that was left out
    EARLIER_GATE = (
        "earlier_gate",
        Advice("Mend what the other gates found, or rehearse with `--keep-going`."),
    )
    NO_CATALOG = (
        "no_catalog",
        Advice("Name a catalog with `--catalog`, so that names are checked against it."),
    )
    NO_GIT = "no_git", Advice("Keep the project in a git repository.")
    DRY_RUN = "dry_run", Advice("Run it without `--dry-run`.")
    NO_COMMENT = (
        "no_comment",
        _passing("Give the workflow `pull-requests: write`. The job's summary has the report."),
    )
    PII_UNTRACED = (
        "pii_untraced",
        Advice("Nothing needs doing. Every value of the model is masked."),
    )


STOPPED_BY_THE_CAP = (Reason.OVER_CAP, Reason.CAP_EXCEEDED)
"""Before the work began, and during it."""
