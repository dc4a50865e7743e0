"""Loading the definitions, which must never take a team's own assets down."""

import socket

import dagster as dg
import pytest
from dagster_dbt import DagsterDbtTranslator

from certification_pipeline import build_definitions
from certification_pipeline.errors import InputError
from certification_pipeline.orchestration.activity import last_build
from certification_pipeline.orchestration.dbt_assets import load_index
from certification_pipeline.settings import Settings
from certification_pipeline_tests.support import commit, write

VERSIONED = """\
  - name: dim_{0}
    config: {{schema: {0}}}
    versions: [{{v: 1, config: {{alias: bins}}}}]
"""
FILES = {
    "dbt_project.yml": "name: depot\nprofile: depot\nmodels: {depot: {+materialized: table}}\n",
    "profiles.yml": "depot: {target: prod, outputs: {prod: {type: duckdb, path: prod.duckdb}}}\n",
    "certification.yml": "certification: {applies_to: ['models/marts/**']}\n",
    "models/stg_bins.sql": "select 1 as bin_id",
    "models/int_bins.sql": "{{ config(materialized='ephemeral') }} from {{ ref('stg_bins') }}",
    "models/marts/_marts.yml": "models:\n" + "".join(map(VERSIONED.format, ("north", "south"))),
    "models/marts/dim_north.sql": "from {{ ref('stg_bins') }}",
    "models/marts/fct_bins.sql": "from {{ ref('dim_north') }}",
    "models/marts/dim_south.sql": "from {{ ref('fct_bins') }}",
    "models/marts/rpt_bins.sql": "{{ config(materialized='view') }} from {{ ref('int_bins') }}",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("depot")
    commit(folder, "FIN-1 Start", FILES)
    return folder


@dg.asset
def theirs(): ...


def test_models_that_share_a_dbt_asset_key_get_one_each(project):
    defs = build_definitions(project, standalone=True)
    dg.Definitions.validate_loadable(defs)
    keys = {key.to_user_string() for key in defs.resolve_asset_graph().executable_asset_keys}
    assert keys == {
        "certification/bins/depot_dim_north_v1",
        "certification/bins/depot_dim_south_v1",
        "certification/fct_bins",
        "certification/rpt_bins",
    }


def test_a_table_is_rebuilt_by_its_own_build_and_a_view_by_its_parents(project):
    index = load_index(Settings(project_dir=project), None)
    with dg.DagsterInstance.ephemeral() as instance:

        def is_rebuilt(name, *awaited):
            return bool(last_build(instance, index, f"model.depot.{name}", awaited))

        assert not is_rebuilt("rpt_bins")
        instance.report_runless_asset_event(dg.AssetMaterialization("stg_bins"))
        assert is_rebuilt("rpt_bins") and not is_rebuilt("fct_bins")
        assert is_rebuilt("fct_bins", "model.depot.stg_bins")
        instance.report_runless_asset_event(dg.AssetMaterialization("fct_bins"))
        assert is_rebuilt("fct_bins")


def test_dagster_dbt_is_asked_again_only_when_a_key_may_have_changed(tmp_path, monkeypatch):
    def keys():
        asked.clear()
        index = load_index(Settings(project_dir=tmp_path), None)
        assert index.assets["model.depot.rpt_bins"].deps == [["stg_bins"]]
        return index.assets["model.depot.fct_bins"].key

    def get_asset_key(self, node):
        asked.append(node)
        return original(self, node)

    asked, original = [], DagsterDbtTranslator.get_asset_key
    monkeypatch.setattr(DagsterDbtTranslator, "get_asset_key", get_asset_key)
    path = "models/marts/fct_bins.sql"
    commit(tmp_path, "FIN-1 Start", FILES)
    assert keys() == ["fct_bins"] and asked
    commit(tmp_path, "FIN-2 Edit", {path: f"{FILES[path]} where true"})
    assert keys() == ["fct_bins"] and not asked
    commit(tmp_path, "FIN-3 Move", {path: "{{ config(schema='east') }}" + FILES[path]})
    assert keys() == ["east", "fct_bins"]


def test_a_teams_translator_is_asked_at_every_load(project):
    class Prefixed(DagsterDbtTranslator):
        def __init__(self, prefix):
            self.prefix = prefix

        def get_asset_key(self, node):
            return super().get_asset_key(node).with_prefix(self.prefix)

    for prefix in ([], ["old"], ["new"], []):
        index = load_index(Settings(project_dir=project), Prefixed(prefix) if prefix else None)
        assert index.assets["model.depot.fct_bins"].key == [*prefix, "fct_bins"]


def test_with_the_ledger_unreachable_a_teams_assets_are_materialised_and_ours_stay(project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ours = build_definitions(
            project, ledger=f"postgresql://certify@127.0.0.1:{closed.getsockname()[1]}/ledger"
        )
    merged = dg.Definitions.merge(dg.Definitions([theirs]), ours)
    job = merged.resolve_implicit_global_asset_job_def()
    assert job.execute_in_process(asset_selection=[theirs.key]).success
    assert merged.resolve_asset_graph().has(dg.AssetKey(["certification", "fct_bins"]))


def test_with_a_damaged_ledger_and_no_repository_it_still_loads(tmp_path):
    write(tmp_path, {"ledger.db": "not a database"})
    ours = build_definitions(
        repo=str(tmp_path / "gone"), ledger=f"sqlite:///{tmp_path}/ledger.db", state_dir=tmp_path
    )
    dg.Definitions.validate_loadable(dg.Definitions.merge(dg.Definitions([theirs]), ours))


def test_a_folder_that_is_no_project_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no dbt_project\.yml"):
        build_definitions(tmp_path)
