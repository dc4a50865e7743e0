import json

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import commit
from certification_pipeline_tests.warehouses.conftest import server  # noqa: F401

CAP = 180_000_000
MODELS = """
sources: [{name: raw, schema: marts, tables: [{name: fees}]}]
models:
  - name: fct_fees
    config: {meta: {grain: id}}
    columns: [{name: fee, config: {meta: {additivity: additive}}}]
unit_tests:
  - name: doubled
    model: fct_fees
    given: [{input: "source('raw', 'fees')", rows: [{id: 1, fee: 4}]}]
    expect: {rows: [{fee: 8}]}
"""


def test_production_is_read_once_and_the_mutants_share_the_cap(server, tmp_path):  # noqa: F811
    policy = {"applies_to": ["models/*"], "sandbox": {"max_bytes_billed": CAP}}
    files = {
        "dbt_project.yml": "name: shop\nprofile: shop\n",
        "profiles.yml": json.dumps({"shop": {"target": "p", "outputs": {"p": server.profile()}}}),
        "certification.yml": json.dumps({"certification": policy}),
        "models/_models.yml": MODELS,
        "models/fct_fees.sql": "select id, fee * 2 as fee"
        " from {{ source('raw', 'fees') }} where id < 11",
    }
    commit(tmp_path, "Start", files)

    done = invoke("mutate", "--project-dir", tmp_path, "--format", "json")

    [fees] = json.loads(done.stdout)["models"]
    assert done.exit_code == 0, fees
    found = {m["mutated"]: (m["outcome"], float(m["totals"]["fee"])) for m in fees["mutants"]}
    # The first ten fees add up to 13.75, and the other ten to 38.75.
    assert found == {
        "fee * 3": ("caught", 13.75),
        "fee": ("caught", -13.75),
        "true": ("missed", 77.5),
    }
    assert (fees["did_not_fit"], fees["not_chosen"]) == (5, 0)
    assert sum(script.sql.count("`marts`.`fees`") for script in server.scripts) == 1
    assert fees["bytes_billed"] == server.billed <= CAP
    assert server.sessions == {}
