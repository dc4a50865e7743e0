"""Each input changes a model's fingerprint, and nothing else does."""

import os
import subprocess
import sys

import pytest

from certification_pipeline.policy import load_policy
from certification_pipeline.project.fingerprint import fingerprints
from certification_pipeline_tests import shop
from certification_pipeline_tests.shop import (
    CLIENTS,
    CLIENTS_SQL,
    MACROS,
    ORDERS,
    ORDERS_SQL,
    POLICY,
    PROJECT,
    YAML,
    edit,
)
from certification_pipeline_tests.support import write

SOURCES, EPHEMERAL = "models/staging/_sources.yml", "models/staging/int_orders.sql"
WAIVER = "  waivers: [{model: %s, rule: owner, reason: r, approver: a, expires: 2030-01-01}]\n"
OVERRIDE = "  overrides: [{models: %s, sandbox: {partitions_to_test: 2}}]\n"
ONLY_ORDERS, ONLY_CLIENTS, BOTH, NEITHER = {ORDERS}, {CLIENTS}, {ORDERS, CLIENTS}, set()


def macro(name, body="x", arguments=""):
    return f"{{% macro {name}({arguments}) %}}{body}{{% endmacro %}}\n"


EDITS = {
    "its SQL": (ORDERS_SQL, "as cents", "as cents, 1 as one", ONLY_ORDERS),
    "a neighbour's SQL": (CLIENTS_SQL, "as region", "as area", ONLY_CLIENTS),
    "its entry": (YAML, "[positive]", "[]", ONLY_ORDERS),
    "a neighbour's entry": (YAML, "Clients.", "Buyers.", ONLY_CLIENTS),
    "an anchor in a neighbour's entry": (YAML, "&owner sales", "&owner audit", BOTH),
    "an alias spelled out": (YAML, "*owner", "sales", NEITHER),
    "a comment in the YAML": (YAML, "models:\n", "models:  # all\n\n", NEITHER),
    "a new entry": (YAML, "", "  - name: rpt_new\n", NEITHER),
    "its docs block": ("models/docs.md", "Taken.", "Paid.", ONLY_ORDERS),
    "another docs block": ("models/docs.md", "Else.", "More.", NEITHER),
    "its folder's config": (PROJECT, "table}", "table, +tags: [x]}", BOTH),
    "a config for it alone": (PROJECT, "table}", "table, fct_orders: {+alias: x}}", ONLY_ORDERS),
    "its ephemeral parent's folder": (PROJECT, "view}", "view, +x: 1}", ONLY_ORDERS),
    "its ephemeral parent's tags": (PROJECT, "view}", "view, +tags: [x]}", NEITHER),
    "another folder's config": (PROJECT, "", "    scratch: {+enabled: false}\n", NEITHER),
    "the config of all tests": (PROJECT, "", "data_tests: {+severity: warn}\n", BOTH),
    "its singular test": ("tests/no_huge_orders.sql", "1e9", "1e12", ONLY_ORDERS),
    "a new singular test": ("tests/new.sql", "", "from {{ ref('dim_clients') }}", ONLY_CLIENTS),
    "its singular test's config": (
        "tests/_tests.yml",
        "",
        "data_tests: [{name: no_huge_orders, config: {enabled: false}}]",
        ONLY_ORDERS,
    ),
    "its generic test": ("tests/generic/positive.sql", "<= 0", "< 0", ONLY_ORDERS),
    "dbt's test, replaced": (MACROS, "", "{% test unique(model) %}x{% endtest %}", BOTH),
    "dbt's test, dispatched elsewhere": (MACROS, "", macro("duckdb__test_not_null"), BOTH),
    "the filter of all tests": (MACROS, "", macro("get_where_subquery"), BOTH),
    "its ephemeral parent": (EPHEMERAL, "amount >", "amount >=", ONLY_ORDERS),
    "a parent that is a table": ("models/staging/stg_clients.sql", "", "where true", NEITHER),
    "where its source is": (SOURCES, "raw_orders", "new_orders", ONLY_ORDERS),
    "its source's description": (SOURCES, "As sent.", "Raw.", NEITHER),
    "its macro": (MACROS, "* 100", "* 1000", ONLY_ORDERS),
    "a dispatched macro": (MACROS, "{{ column }} *", "{{ column }} +", ONLY_ORDERS),
    "a new dispatch candidate": (MACROS, "", macro("duckdb__scaled"), ONLY_ORDERS),
    "a macro in a branch not taken": (MACROS, "1 = 1", "1 = 2", ONLY_ORDERS),
    "an unused macro in the same file": (MACROS, "nothing", "little", NEITHER),
    "`ref`, replaced": (MACROS, "", macro("ref"), BOTH),
    "generate_schema_name": (MACROS, "", macro("generate_schema_name"), BOTH),
    "a var that its macro reads": (PROJECT, "rate: 2", "rate: 3", ONLY_ORDERS),
    "a var that its ephemeral parent reads": (PROJECT, "floor: 0", "floor: 1", ONLY_ORDERS),
    "a neighbour's var": (PROJECT, "north", "south", ONLY_CLIENTS),
    "a var in the project's scope": (PROJECT, "vars:", "vars:\n  shop: {rate: 9}", ONLY_ORDERS),
    "an unread var": (PROJECT, "vars:", "vars:\n  idle: 1", NEITHER),
    "a var in the policy": (POLICY, "", "  dbt: {vars: {rate: '{today}'}}\n", ONLY_ORDERS),
    "a package's version": ("package-lock.yml", "", "packages: [{package: a/b, version: 2}]", BOTH),
    "a file that dbt is told to ignore": (".dbtignore", "", "tests/\n", BOTH),
    "a rule": (POLICY, "contract: off", "contract: warning", BOTH),
    "the target": (POLICY, "", "  dbt: {target: dev}\n", BOTH),
    "its waiver": (POLICY, "", WAIVER % "fct_orders", ONLY_ORDERS),
    "a neighbour's override": (POLICY, "", OVERRIDE % "dim_clients", ONLY_CLIENTS),
    "a default spelled out": (POLICY, "", "  valid_for_days: 30\n", NEITHER),
    "the triage settings": (POLICY, "", "  triage: {max_patch_lines: 9}\n", NEITHER),
    "a README": ("models/marts/README.md", "", "Read me.", NEITHER),
}


def prints(folder):
    project = shop.project_at(folder)
    marts = [project.models[ORDERS], project.models[CLIENTS]]
    return fingerprints(project, load_policy(folder / POLICY), marts)


def changed_by(folder, files):
    before = prints(folder)
    return {key for key, after in prints(write(folder, files)).items() if after != before[key]}


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path, shop.FILES)


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_changes_just_the_models_that_it_bears_on(folder, name):
    *change, expected = EDITS[name]
    assert changed_by(folder, edit(folder, *change)) == expected


@pytest.mark.parametrize(
    "call",
    [
        "{{ context['un' ~ 'used']() }}",
        "{{ context.get(var('which'))() }}",
        "{{ shop[var('which')]() }}",
        "{{ (shop | attr('unused'))() }}",
        "{{ adapter.dispatch(var('which'))() }}",
        "{{ adapter.dispatch('un' ~ 'used')() }}",
        "{{ adapter.dispatch(macro_namespace=shop(), macro_name='unused')() }}",
        "{% set later = unused %}{{ later() }}",
        "{{ shop.unused() }}",
        "{{ shop . unused() }}",
        "{{ unused.__call__() }}",
        "{% call unused() %}{% endcall %}",
        "{{ config(post_hook='{{ unused() }}') }}",
    ],
)
def test_a_macro_counts_however_it_is_called(folder, call):
    write(folder, edit(folder, ORDERS_SQL, "", call))
    assert changed_by(folder, edit(folder, MACROS, "nothing", "little")) == ONLY_ORDERS


@pytest.mark.parametrize(
    "read",
    [
        "{{ var('reg' ~ 'ion') }}",
        "{% set read = var %}{{ read('region') }}",
        "{{ var(default='x', var_name='region') }}",
        "{{ context.var('region') }}",
        "{{ context['var']('region') }}",
    ],
)
def test_a_var_counts_however_it_is_read(folder, read):
    write(folder, edit(folder, ORDERS_SQL, "", read))
    assert changed_by(folder, edit(folder, PROJECT, "north", "south")) == BOTH


@pytest.mark.parametrize("text", ["-- unused()", "{# {{ unused() }} #}", "{{ log('unused') }}"])
def test_a_mention_of_a_macro_is_no_call(folder, text):
    write(folder, edit(folder, ORDERS_SQL, "", text))
    assert changed_by(folder, edit(folder, MACROS, "nothing", "little")) == NEITHER


def test_a_local_packages_macro_counts(tmp_path):
    tools = {PROJECT: "name: tools", MACROS: macro("used", "a") + macro("idle", "b")}
    write(tmp_path / "tools", tools)
    folder = write(tmp_path / "shop", shop.FILES | {"packages.yml": "packages: [local: ../tools]"})
    write(folder, edit(folder, ORDERS_SQL, "", "{{ tools.used() }}"))
    assert changed_by(folder, edit(folder, f"../tools/{MACROS}", "}b{", "}c{")) == NEITHER
    assert changed_by(folder, edit(folder, f"../tools/{MACROS}", "}a{", "}c{")) == ONLY_ORDERS


def test_a_macro_or_entry_that_moves_to_another_file_is_the_same(folder):
    moved = {"macros/a.sql": shop.FILES[MACROS], "models/marts/b.yml": shop.FILES[YAML]}
    assert changed_by(folder, moved | {MACROS: None, YAML: None}) == NEITHER


def test_a_checkout_with_windows_line_endings_is_the_same(folder):
    crlf = {path: text.replace("\n", "\r\n") for path, text in shop.FILES.items()}
    assert changed_by(folder, crlf) == NEITHER


def test_another_folder_process_zone_and_environment_give_the_same(tmp_path):
    files = shop.FILES | {
        PROJECT: shop.FILES[PROJECT].replace("north", "\"{{ env_var('AREA') }}\"")
    }
    script = """
import sys
from pathlib import Path
from certification_pipeline.policy import load_policy
from certification_pipeline.project.fingerprint import fingerprints
from certification_pipeline.project.manifest import load_manifest
folder, manifest = map(Path, sys.argv[1:])
print(fingerprints(load_manifest(manifest, folder), load_policy(folder / "certification.yml")))
"""
    elsewhere = subprocess.check_output(
        [sys.executable, "-c", script, write(tmp_path / "é b", files), shop.manifest()],
        env=os.environ | {"PYTHONHASHSEED": "7", "TZ": "Pacific/Kiritimati", "AREA": "west"},
        text=True,
    )
    for key, fingerprint in prints(write(tmp_path / "a", files)).items():
        assert f"{key!r}: {fingerprint!r}" in elsewhere
