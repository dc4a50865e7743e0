"""Fingerprints and build digests of every kind of node, and the policy's own half."""

import pytest
import yaml

from certification_pipeline.policy import load_policy
from certification_pipeline.project.fingerprint import build_digests, changed_nodes, fingerprints
from certification_pipeline.project.fingerprint.documents import load
from certification_pipeline.project.git import Repository
from certification_pipeline_tests.gates.traceability import bank
from certification_pipeline_tests.gates.traceability.bank import (
    ACCOUNT_HISTORY,
    ACCOUNTS,
    BALANCES,
    FEES,
    FEES_SQL,
    INLINED,
    MACROS,
    MARTS,
    POLICY,
    PROJECT,
    RATE_HISTORY,
    RATES,
    RATES_CSV,
    ROUNDED,
    SNAPSHOT_SQL,
    STAGING,
    STAGING_SQL,
    STAGING_YAML,
    TIERS,
    V1,
    V2,
)
from certification_pipeline_tests.shop import edit
from certification_pipeline_tests.support import commit, git, write

MODELS = {FEES, ACCOUNTS, V1, V2, STAGING, INLINED}
BUILT = MODELS | {RATES, TIERS, ROUNDED, ACCOUNT_HISTORY, RATE_HISTORY}
ALL = BUILT | {BALANCES, "source.bank.raw.tiers"}
NONE = set()

# Each edit, with the nodes that it builds differently. They are judged again too.
BUILD_EDITS = {
    "a seed's rows": (RATES_CSV, "0.02", "0.03", {RATES}),
    "a seed's types": ("seeds/_seeds.yml", "double", "float", {RATES}),
    "the seeds' folder": (PROJECT, "", "seeds: {bank: {+delimiter: ;}}", {RATES, TIERS}),
    "a snapshot's SQL": (SNAPSHOT_SQL, "select 1", "select 2", {ACCOUNT_HISTORY}),
    "a snapshot's file": (PROJECT, "", "snapshots: {bank: {accounts: {+a: 1}}}", {ACCOUNT_HISTORY}),
    "a snapshot in YAML": ("snapshots/_snapshots.yml", "[rate]", "all", {RATE_HISTORY}),
    "a function's body": ("functions/rounded.sql", "2", "0", {ROUNDED}),
    "a function's arguments": ("functions/_functions.yml", "double", "int", {ROUNDED}),
    "an inlined parent": ("models/staging/int_balances.sql", "", "limit 1", {INLINED, FEES}),
    "where a source is": (STAGING_YAML, "description:", "identifier:", {BALANCES, STAGING}),
    "a var in vars.yml": ("vars.yml", "", "vars: {days: 360}", {STAGING}),
    "a scoped var in vars.yml": ("vars.yml", "", "vars: {bank: {days: 360}}", {STAGING}),
    "another package's var": ("vars.yml", "", "vars: {other: {days: 360}}", NONE),
    "the order of a var's keys": (PROJECT, "low: 1, high: 2", "high: 2, low: 1", {FEES}),
    "a hook's macro": (MACROS, "analyze", "truncate", {FEES}),
    "a folder's hook": (PROJECT, "table}", "table, +pre-hook: x}", {FEES, ACCOUNTS, V1, V2}),
    "the macro of on-run-start": (MACROS, "select 1", "select 2", BUILT),
    "a contract's type": (MARTS, "data_type: int, d", "data_type: text, d", {ACCOUNTS}),
    "the latest version": (MARTS, "latest_version: 2", "latest_version: 1", {V1, V2}),
    "one version's config": (MARTS, "{v: 1}", "{v: 1, config: {alias: x}}", {V1}),
    "a flag of the adapter's": (PROJECT, "use_colors", "duckdb_float_as_double", BUILT),
    "how dbt creates a table": (
        *(MACROS, "", "{% macro duckdb__create_table_as() %}{% endmacro %}"),
        BUILT,
    ),
    "a snapshot strategy": (
        *(MACROS, "", "{% macro snapshot_our_strategy() %}{% endmacro %}"),
        {ACCOUNT_HISTORY, RATE_HISTORY},
    ),
    "a macro with a Jinja suffix": (
        "macros/a.sql.j2",
        "",
        "{% macro source() %}{% endmacro %}",
        {STAGING},
    ),
    "a helper of dbt's that nobody calls": (MACROS, "", "{% macro hash() %}{% endmacro %}", NONE),
    "a flag about logs": (PROJECT, "use_colors: true", "log_format: json", NONE),
    "an unused fixture": ("tests/fixtures/unused.csv", "0.02", "1", NONE),
}
# Each edit, with the nodes that are judged again although they are built as before.
VERDICT_EDITS = {
    "a unit test": (MARTS, "fee: 2", "fee: 3", {FEES}),
    "a fixture file": ("tests/fixtures/some_rates.csv", "0.02", "1", {FEES}),
    "one version's unit test": (MARTS, "fee: -1", "fee: 0", {V2}),
    "all unit tests": (PROJECT, "", "unit_tests: {+enabled: false}", {FEES, V2}),
    "a test that reads another model": (MARTS, "field: account_id", "field: x", {FEES, ACCOUNTS}),
    "a test that does not": (MARTS, "- not_null", "- unique", {FEES}),
    "a source's test that reads a model": (
        *(STAGING_YAML, "description: As sent.", "data_tests: [same: {as: ref('fct_fees')}]"),
        {BALANCES, FEES},
    ),
    "a source's freshness": (STAGING_YAML, "description:", "loaded_at_field:", {BALANCES}),
    "a description": (STAGING_YAML, "Balances.", "Sums.", {STAGING}),
    "a contracted column's description": (MARTS, "The account.", "It.", {ACCOUNTS}),
    "a type with no contract": (MARTS, "data_type: int\n", "data_type: text\n", {FEES}),
    "a folder's owner": (PROJECT, "view}", "view, +meta: {owner: x}}", {STAGING, INLINED}),
    "warnings as errors": (PROJECT, "use_colors", "warn_error", ALL),
    "how tests run": (MACROS, "", "{% materialization test %}{% endmaterialization %}", ALL),
    "on-run-end": (PROJECT, "", "on-run-end: [select 1]", ALL),
}
TEAM_RULE = "team_rules: [{id: exact, description: Exact., models: %s, require: {access: public}}]"
POLICY_EDITS = {
    "sandbox: {timeout_seconds: 5, compile_timeout_seconds: 5, memory_limit_mb: 99}": NONE,
    "sandbox: {max_bytes_billed: 5, concurrency: 1, sample_rows: 1, usd_per_tib: 1}": NONE,
    "overrides: [{models: fct_fees, sandbox: {max_bytes_billed: 5}}]": NONE,
    "daily_byte_budget: 5": NONE,
    "datahub: {timeout_seconds: 1}": NONE,
    "production: {wait_hours: 1, reconcile: error}": NONE,
    "production: {reconcile: off}": MODELS,
    "overrides: [{models: fct_fees, production: {tolerance: {fee: 1}}}]": {FEES},
    "sandbox: {exclude_tests: [elementary]}": MODELS,
    "traceability: {upstream: off}": MODELS,
    "dbt: {vars: {days: 1}}": {STAGING},
    "waiver_limits: {max_days: 9}": {FEES},
    TEAM_RULE % "'**/dim_*'": {ACCOUNTS},
}


def prints(folder):
    return fingerprints(bank.project_at(folder), load_policy(folder / POLICY))


def digests(folder):
    return build_digests(bank.project_at(folder), ALL)


def differing(before, after):
    return {key for key in before if before[key] != after[key]}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bank") / "dbt"
    commit(folder.parent, "Start", {f"dbt/{path}": text for path, text in bank.FILES.items()})
    return folder, prints(folder), digests(folder)


@pytest.fixture
def folder(original):
    yield original[0]
    git(original[0], "stash", "--include-untracked")


def changed_since_head(folder):
    return changed_nodes(bank.project_at(folder), Repository.holding(folder), "HEAD")


def test_the_hashes_are_those_that_users_have_recorded(original):
    """If this fails, an upgrade would withdraw every label. Undo the change, or raise VERSION."""
    assert {key: original[1][key] for key in (FEES, ACCOUNTS, V2, RATES, ACCOUNT_HISTORY)} == {
        FEES: "v2:9dc8c1e817cc04b5670293f4a776dca5:836fb54706e8c96fb1ff4d6b5c63c93b",
        ACCOUNTS: "v2:ad7e3e96518191fd254c75e339ff0577:b7add546331cc2daa70aa95453b3c4c8",
        V2: "v2:3b81464b8f8ff3b10eb1eb145fbd7dde:5a92f34381398d9db1d155686ebef4b8",
        RATES: "v2:6d8496b286afe7dc0301ed0aaab7deb4:4f53cda18c2baa0c0354bb5f9a3ecbe5",
        ACCOUNT_HISTORY: "v2:dbee3e723d02cbd95e2102116fd34b5a:4f53cda18c2baa0c0354bb5f9a3ecbe5",
    }


@pytest.mark.parametrize("name", BUILD_EDITS)
def test_an_edit_changes_just_the_nodes_that_it_builds_differently(folder, original, name):
    *change, expected = BUILD_EDITS[name]
    write(folder, edit(folder, *change))
    assert differing(original[1], prints(folder)) == expected
    assert differing(original[2], digests(folder)) == changed_since_head(folder) == expected


@pytest.mark.parametrize("name", VERDICT_EDITS)
def test_an_edit_to_what_judges_a_node_leaves_its_build(folder, original, name):
    *change, expected = VERDICT_EDITS[name]
    write(folder, edit(folder, *change))
    assert differing(original[1], prints(folder)) == expected
    assert differing(original[2], digests(folder)) == changed_since_head(folder) == NONE


@pytest.mark.parametrize("setting", POLICY_EDITS)
def test_the_policy_changes_only_its_own_half(folder, original, setting):
    after = prints(write(folder, edit(folder, POLICY, "", f"  {setting}\n")))
    assert differing(original[1], after) == POLICY_EDITS[setting]
    assert all(after[key].split(":")[:2] == old.split(":")[:2] for key, old in original[1].items())


def test_a_team_rules_wording_does_not_count(folder):
    before = prints(write(folder, edit(folder, POLICY, "", f"  {TEAM_RULE % 'models'}\n")))
    assert prints(write(folder, edit(folder, POLICY, "Exact.", "Be exact."))) == before


@pytest.mark.parametrize("read", ["config.get('meta')", "model.meta", "graph.nodes"])
def test_metadata_counts_for_the_build_of_a_model_that_reads_it(folder, read):
    before = digests(write(folder, edit(folder, STAGING_SQL, "", f"-- {{{{ {read} }}}}")))
    write(folder, edit(folder, STAGING_YAML, "description: Balances.", "meta: {rate: 2}"))
    assert differing(before, digests(folder)) == {STAGING}


def test_deleting_an_override_changes_the_nodes_that_used_it(tmp_path):
    commit(tmp_path, "Start", bank.FILES | {"macros/a.sql": "{% macro source() %}{% endmacro %}"})
    assert changed_since_head(write(tmp_path, {"macros/a.sql": None})) == {STAGING}


def test_a_file_saved_on_windows_and_a_lock_that_dbt_wrote_change_no_build(folder, original):
    saved = {path: "\ufeff" + bank.FILES[path].replace("\n", "\r\n") for path in (RATES_CSV, MARTS)}
    assert prints(write(folder, saved)) == original[1]
    write(folder, {"package-lock.yml": "packages: [{package: a/b, version: 2}]"})
    assert changed_since_head(folder) == NONE


@pytest.mark.parametrize("text", ["{{ $1 }}", "{{ a) }}", "{{ " + "{'a': " * 40 + "}" * 40 + " }}"])
def test_odd_jinja_hides_no_later_macro(folder, text):
    before = prints(write(folder, {MACROS: f"{text}\n{bank.FILES[MACROS]}"}))
    write(folder, edit(folder, MACROS, "analyze", "truncate"))
    assert differing(before, prints(folder)) == {FEES}


def test_a_byte_that_is_not_utf_8_counts(folder):
    (folder / FEES_SQL).write_bytes(b"select '\xe9'")
    before = prints(folder)
    (folder / FEES_SQL).write_bytes(b"select '\xe8'")
    assert differing(before, prints(folder)) == {FEES}


def test_yaml_is_read_as_dbts_library_reads_it():
    text = """\
a: &a {x: 1, y: '1', z: [no, "no", ~, 1_000, 1.0, .inf, !!str 2], empty: }
b: &b {x: 2, w: &word text}
merged: {<<: [*a, *b], y: *word}
once: {x: 3, <<: *b}
blocks:
- |
  true
- >-
  folded
  text
twice: 1
twice: 2
"""
    assert load(text.encode(), "a.yml") == yaml.safe_load(text)
