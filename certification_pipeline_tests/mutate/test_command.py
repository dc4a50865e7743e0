"""One project with a model for each situation, which one command mutates."""

import json
import shutil

import duckdb
import pytest
import yaml

from certification_pipeline.ledger import Ledger
from certification_pipeline.render import mutation
from certification_pipeline.report.mutation import Mutation
from certification_pipeline.settings import Settings
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import commit, write

ORDERS = "{{ source('raw', 'orders') }}"
FEES = f"select id, client, amount * 0.02 as fee from {ORDERS}"
MODELS = {
    "untested": f"select id, client,\n  amount * 0.02 as fee\nfrom {ORDERS}\nwhere amount > 0",
    "only_warns": FEES,
    "unit_tested": FEES,
    "failing": FEES,
    "random_fee": FEES.replace("0.02", "random()"),
    "stamped": FEES.replace("client,", "client, uuid() as loaded,"),
    "stamped_untested": FEES.replace("client,", "now() as loaded,"),
    "private": FEES,
    "untraced": FEES.replace("client,", "upper(client),"),  # PII reaches a column with no name
    "overflowing": f"select id, cast(amount + 107 as tinyint) as fee from {ORDERS}",
    "contracted": f"select id, amount * 2 as fee from {ORDERS}",
    "parent": f"select id from {ORDERS} where id > 0",
    "child": "select id from {{ ref('parent') }}",
    "inlined": "{{ config(materialized='ephemeral') }}\n"
    f"select {{{{ less('id', 0) }}}},\n{{{{ less('amount', 5) }}}}\nas fee from {ORDERS}",
    "reader": "select fee from {{ ref('inlined') }}",
    "empty": f"{FEES} where id < 0",
    "hooked": "{{ config(post_hook='update {{ this }} set fee = 0') }}" + FEES,
}
PROPERTIES = """
sources: [{name: raw, schema: main, tables: [{name: orders, columns: [{name: client, config: {tags: [pii]}}]}]}]
models:
  - {name: untested, config: &by_id {meta: {grain: id}}, columns: [&fee {name: fee, config: {meta: {additivity: additive}}}]}
  - {name: only_warns, columns: [{name: fee, data_tests: [{small: {config: {severity: warn}}}]}]}
  - {name: failing, columns: [{name: client, data_tests: [unique]}]}
  - {name: random_fee, config: *by_id, columns: [*fee]}
  - {name: stamped, config: *by_id, columns: [{<<: *fee, data_tests: [small]}]}
  - {name: private, columns: &private [{name: fee, config: {tags: [pii], meta: {additivity: additive}}}]}
  - {name: untraced, columns: *private}
  - name: contracted
    config: {contract: {enforced: true}}
    columns: [{name: id, data_type: integer}, {name: fee, data_type: integer}]
  - name: child
    columns: [{name: id, data_tests: [{relationships: {arguments: {to: ref('parent'), field: id}}}]}]
  - {name: inlined, columns: [{name: fee, data_tests: [{accepted_values: {arguments: {values: [5, 15]}}}]}]}
unit_tests:
  - name: two_per_cent
    model: unit_tested
    given: [{input: "source('raw', 'orders')", rows: [{id: 1, amount: 50}]}]
    expect: {rows: [{fee: 1}]}
"""  # noqa: E501


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mutate")
    files = {
        ".gitignore": "*.duckdb",
        "dbt_project.yml": "{name: shop, profile: shop, models: {+materialized: table}}",
        "profiles.yml": "shop: {target: p, outputs: {p: {type: duckdb, path: prod.duckdb}}}",
        "certification.yml": "certification: {applies_to: [models/**]}",
        "models/_models.yml": PROPERTIES,
        "macros/less.sql": "{% macro less(a, b) %}\n(\n{{ a }} - {{ b }}\n)\n{% endmacro %}",
        "tests/generic/small.sql": "{% test small(model, column_name) %}"
        "select * from {{ model }} where {{ column_name }} > 0.5{% endtest %}",
    }
    commit(folder, "Start", files | {f"models/{name}.sql": sql for name, sql in MODELS.items()})
    with duckdb.connect(folder / "prod.duckdb") as production:
        production.execute(
            "create table orders (id int, client text, amount int);"
            " insert into orders values (1, 'Acme', 10), (2, 'Acme', 20);"
            " create table parent as select id from orders; create table child as from parent"
        )
    return folder


@pytest.fixture(scope="module")
def done(folder):
    return invoke("mutate", "--project-dir", folder, "--format", "json")


@pytest.fixture(scope="module")
def models(done):
    return {model["name"]: model for model in json.loads(done.stdout)["models"]}


def outcomes(model):
    return {mutant["mutated"]: mutant["outcome"] for mutant in model["mutants"]}


def test_a_missed_mutant_has_its_line_its_edit_and_its_money(models):
    [mutant] = [each for each in models["untested"]["mutants"] if each["mutated"] == "0.03"]
    assert mutant.pop("wanted_test").startswith("A unit test")
    assert mutant == {
        "path": "models/untested.sql",
        "line": 2,
        "original": "0.02",
        "mutated": "0.03",
        "operator": "constant",
        "outcome": "missed",
        "caught_by": [],
        "rows_changed": 2,
        "totals": {"fee": "+0.30"},
    }
    assert (models["untested"]["score"], outcomes(models["untested"])[">= 0"]) == (0, "no_effect")


def test_only_a_test_that_fails_catches_a_mutant(models):
    scores = {name: models[name]["score"] for name in ("only_warns", "unit_tested", "stamped")}
    assert scores == {"only_warns": 0, "unit_tested": 1, "stamped": 1}
    catchers = {test for mutant in models["unit_tested"]["mutants"] for test in mutant["caught_by"]}
    assert catchers == {"unit_test.shop.unit_tested.two_per_cent"}
    assert "loaded" in models["stamped"]["notes"][0]


def test_what_dbt_would_not_build_is_invalid_and_stops_no_other(models):
    assert outcomes(models["contracted"]) == {
        "/ 2": "invalid",
        "amount": "missed",
        "amount * 3": "missed",
    }
    assert outcomes(models["overflowing"]) == {
        "amount + 108": "invalid",
        "- 107": "missed",
        "amount": "missed",
    }
    assert "128" not in json.dumps(models["overflowing"])  # the value that did not fit


def test_a_mutant_is_built_with_its_hooks_and_with_the_children_that_its_tests_read(models):
    assert set(outcomes(models["hooked"]).values()) == {"no_effect"}
    assert outcomes(models["parent"])["not (id > 0)"] == "missed"


def test_an_ephemeral_parent_is_mutated_in_its_own_file_and_meets_its_own_tests(models):
    found = {(m["path"], m["line"], m["outcome"]) for m in models["reader"]["mutants"]}
    assert found == {("models/inlined.sql", 2, "no_effect"), ("models/inlined.sql", 3, "caught")}


def test_a_model_that_cannot_be_measured_has_no_score(done, models):
    reasons = {name: m["reason_code"] for name, m in models.items() if "reason" in m}
    assert reasons == {
        "failing": "fails_unchanged",
        "random_fee": "not_repeatable",
        "empty": "no_rows",
    }
    assert {name for name, m in models.items() if m["score"] is None} == {
        *reasons,
        "child",
        "hooked",
    }
    assert done.exit_code == 3


def test_the_score_of_a_clean_head_is_on_record(folder, models):
    with Ledger.of(Settings(project_dir=folder)) as ledger:
        scores = {state.name: state.score for state in ledger.states().values()}
    assert (scores["unit_tested"].share, scores["untested"].share) == (1, 0)
    assert scores["failing"] is None


def test_each_form_leads_with_the_most_money_and_holds_no_production_value(done, models):
    report = Mutation.model_validate_json(done.stdout)
    for form in (mutation.text, mutation.markdown, mutation.html):
        page = form(report).partition("untested: 0.00")[2]
        assert page.index("/ 0.02") < page.index("fee by +1,499.4") < page.index("not (amount")
        assert "Acme" not in form(report)
    assert "1,499" not in mutation.markdown(report.without_figures())


@pytest.mark.parametrize("name", ["private", "untraced"])
def test_a_measure_that_is_pii_has_no_totals(models, name):
    assert [mutant["totals"] for mutant in models[name]["mutants"]] == [{}] * 3


def test_the_skeleton_expects_no_column_that_each_build_gives_anew(models):
    [skeleton] = models["stamped_untested"]["skeletons"].values()
    assert yaml.safe_load(skeleton)["unit_tests"][0]["expect"]["rows"] == [
        {"id": None, "fee": None}
    ]


def test_the_skeleton_once_filled_in_catches_what_a_changed_line_let_through(
    folder, models, tmp_path
):
    copy = shutil.copytree(folder, tmp_path / "copy")
    unit_tests = yaml.safe_load(models["untested"]["skeletons"]["models/untested.sql"])
    [test] = unit_tests["unit_tests"]
    test["given"][0]["rows"][0] |= {"id": 1, "amount": 50}
    test["expect"]["rows"][0] |= {"id": 1, "fee": 2}
    changes = {
        "models/untested.sql": MODELS["untested"].replace("0.02", "0.04"),
        "models/_more.yml": json.dumps(unit_tests),
        "models/new.sql": FEES,
    }
    write(copy, changes)
    options = ("--changed-since", "main", "--fail-under", "0.9", "--max-mutants", "2")

    done = invoke("mutate", "--project-dir", copy, "--format", "json", *options)

    new, changed = json.loads(done.stdout)["models"]
    assert (done.exit_code, new["score"], changed["score"]) == (1, 0, 1)
    assert ([m["line"] for m in changed["mutants"]], changed["not_chosen"]) == ([2, 2], 1)
    assert not changed["recorded"]
    assert Mutation.model_validate_json(done.stdout).exit_code(None) == 0


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--fail-under", "95"), "from 0 to 1"),
        (("--fail-under", "nan"), "from 0 to 1"),
        (("--changed-since", "nowhere"), "git knows no `nowhere`"),
    ],
)
def test_bad_input_is_named(folder, options, said):
    done = invoke("mutate", "--project-dir", folder, *options)
    assert done.exit_code == 2 and said in done.stderr
