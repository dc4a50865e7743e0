"""A kept parse only saves time: the project is what a full parse would have made of it."""

import json

import pytest

from certification_pipeline.project.git import Repository
from certification_pipeline.project.layout import BrokenProject
from certification_pipeline.project.workspace import open_commit, open_working_tree
from certification_pipeline.settings import Settings
from certification_pipeline_tests.support import commit, git, write

POLICY = "certification: {applies_to: ['models/**'], dbt: {vars: {kind: %s}}}"
YAML = """
models:
  - name: fees
    columns:
      - name: id
        data_tests: [%s, {relationships: {arguments: {to: "ref('rates')", field: id}}}]
  - {name: later, description: It has no file yet., columns: [{name: id, data_tests: [unique]}]}
"""
FEES = """
{{ config(materialized=var('kind'), tags=[target.name, env_var('AREA', 'north'), label()]) }}
select %s as id
"""
FILES = {
    "dbt_project.yml": "{name: p, profile: p}",
    "profiles.yml": "p: {target: a, outputs: {a: {type: duckdb}, b: {type: duckdb}}}",
    "certification.yml": POLICY % "table",
    "macros/label.sql": "{% macro label() %}{{ return(context['by_' ~ 'name']()) }}{% endmacro %}",
    "macros/by_name.sql": "{% macro by_name() %}one{% endmacro %}",
    "models/fees.sql": FEES % 1,
    "models/rates.sql": "{{ config(enabled=false) }} select 1 as id",
    "models/_models.yml": YAML % "unique",
}


def reading(opening):
    """The manifest with the model's SQL, and apart from it, when dbt parsed each node."""
    try:
        with opening as workspace:
            manifest = json.loads(workspace.manifest_path.read_text())
            sql = workspace.compile(["model.p.fees"]).compiled
    except BrokenProject as error:
        return str(error), {}
    times = {key: node.pop("created_at") for key, node in manifest["nodes"].items()}
    return (manifest["nodes"], set(manifest["disabled"]), sql), times


def test_no_edit_var_variable_or_branch_is_missed(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    commit(folder, "Start", FILES)
    target, seen = {"name": "a"}, []

    def edit(path, text):
        return lambda: commit(folder, "Edit", {path: text})

    steps = {
        "nothing": lambda: None,
        "a model": edit("models/fees.sql", FEES % 2),
        "its YAML": edit("models/_models.yml", YAML % "not_null"),
        "a macro": edit("macros/by_name.sql", "{% macro by_name() %}two{% endmacro %}"),
        "a model switched on": edit("models/rates.sql", "select 1 as id"),
        "a new model": edit("models/later.sql", "select 1 as id"),
        "a broken model": edit("models/later.sql", "select * from {{ ref('gone') }}"),
        "a branch": lambda: git(folder, "switch", "--quiet", "--create", "old", "HEAD~5"),
        "a var": edit("certification.yml", POLICY % "view"),
        "a variable": lambda: monkeypatch.setenv("AREA", "south"),
        "a target": lambda: target.update(name="b"),
    }
    for change, make in steps.items():
        make()
        (kept, _), (fresh, _) = (
            reading(open_working_tree(Settings(folder, state_dir=state, target=target["name"])))
            for state in (None, tmp_path / change)
        )
        assert kept == fresh and fresh not in seen[-1:], change
        seen.append(fresh)


UNTRACKED = {
    "NOTE": {
        "models/_models.yml": "models: [{name: fees, description: '{{ env_var(\"NOTE\", 1) }}'}]"
    },
    "DBT_ENV_CUSTOM_ENV_note": {"models/fees.sql": "{{ config(meta=dbt_metadata_envs) }}"},
}


@pytest.mark.parametrize("name", UNTRACKED)
def test_a_variable_that_dbt_does_not_track_is_not_missed(tmp_path, monkeypatch, name):
    write(tmp_path, FILES | UNTRACKED[name])
    before, _ = reading(open_working_tree(Settings(tmp_path)))
    monkeypatch.setenv(name, "new")
    (kept, _), (fresh, _) = (
        reading(open_working_tree(Settings(tmp_path, state_dir=state)))
        for state in (None, tmp_path / ".fresh")
    )
    assert kept == fresh != before


NOW = "modules.datetime.datetime.now().isoformat()"
CLOCKS = {
    "a model": {"models/fees.sql": "{{ config(meta={'at': run_started_at | string}) }}"},
    "a macro": {"macros/by_name.sql": "{% macro by_name() %}{{ " + NOW + " }}{% endmacro %}"},
    "a test": {"models/_models.yml": YAML % '{unique: {config: {where: "{{ invocation_id }}"}}}'},
    "the project": {
        "dbt_project.yml": "{name: p, profile: p, models: {+tags: '{{ " + NOW + " }}'}}"
    },
}


@pytest.mark.parametrize("files", CLOCKS.values(), ids=CLOCKS)
def test_a_config_that_reads_the_clock_is_computed_in_each_run(tmp_path, files):
    settings = Settings(write(tmp_path, FILES | files))
    assert reading(open_working_tree(settings))[0] != reading(open_working_tree(settings))[0]


def test_the_clock_costs_only_the_parse_of_the_model_that_reads_it(tmp_path):
    audit = "insert into log values ('{{ invocation_id }}')"
    hooks = {"name": "p", "profile": "p", "on-run-end": audit, "models": {"+post-hook": audit}}
    files = {"dbt_project.yml": json.dumps(hooks), "models/later.sql": "{{ run_started_at }}"}
    settings = Settings(write(tmp_path, FILES | files))
    (_, first), (_, second) = (reading(open_working_tree(settings)) for _ in range(2))
    assert first["model.p.fees"] == second["model.p.fees"]
    assert first["model.p.later"] != second["model.p.later"]


@pytest.fixture
def folder(tmp_path):
    commit(tmp_path, "Start", FILES)
    return tmp_path


def test_a_commit_and_the_working_tree_keep_their_own_parses(folder):
    def both():
        base = open_commit(Settings(folder), Repository(folder), git(folder, "rev-parse", "HEAD"))
        return reading(base), reading(open_working_tree(Settings(folder)))

    write(folder, {"models/later.sql": "select 1 as id"})
    assert both() == both()


def test_the_parse_for_a_models_own_vars_is_kept_too(folder):
    overrides = "}}, overrides: [{models: fees, sandbox: {partitions_to_test: 30}}]}"
    policy = (POLICY % "view, since: '{window_start}'").replace("}}}", overrides)
    reading(open_working_tree(Settings(write(folder, {"certification.yml": policy}))))
    assert len(list(folder.glob(".certify/parses/*"))) == 2


def test_a_parse_with_one_changed_byte_is_not_used(folder):
    before, _ = reading(open_working_tree(Settings(folder)))
    (kept,) = folder.glob(".certify/parses/*")
    assert b"select 1" in kept.read_bytes()
    kept.write_bytes(kept.read_bytes().replace(b"select 1", b"select 7"))
    assert reading(open_working_tree(Settings(folder)))[0] == before


def test_a_parse_that_holds_a_secret_is_not_kept(folder, monkeypatch):
    monkeypatch.setenv("AREA", "black-pepper")
    assert "black-pepper" in str(reading(open_working_tree(Settings(folder))))
    assert not list(folder.glob(".certify/parses/*"))
