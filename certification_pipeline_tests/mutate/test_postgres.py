import json

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import write
from certification_pipeline_tests.warehouses.conftest import postgres  # noqa: F401
from certification_pipeline_tests.warehouses.sites import SCHEMA, Postgres

MODELS = f"""
sources: [{{name: raw, schema: {SCHEMA}, tables: [{{name: fees}}]}}]
models: [{{name: fct_fees, columns: [{{name: fee, data_tests: [unique]}}]}}]
"""


def test_a_mutant_that_breaks_on_the_data_spoils_no_other(postgres, tmp_path):  # noqa: F811
    site = Postgres(postgres)
    site.load("fees", "SELECT 0 AS id, 5 AS fee UNION ALL SELECT 2, 5")
    files = {
        "dbt_project.yml": "name: shop\nprofile: shop\n",
        "profiles.yml": json.dumps({"shop": {"target": "p", "outputs": {"p": site.output}}}),
        "models/_models.yml": MODELS,
        "models/fct_fees.sql": "select id, fee * id as fee"
        " from {{ source('raw', 'fees') }} where id < 9",
    }

    done = invoke("mutate", "fct_fees", "--project-dir", write(tmp_path, files), "--format", "json")

    [fees] = json.loads(done.stdout)["models"]
    assert {mutant["mutated"]: mutant["outcome"] for mutant in fees["mutants"]} == {
        "/ id": "invalid",
        "fee": "caught",
        "> 9": "missed",
        "not (id < 9)": "missed",
        **dict.fromkeys(("<= 9", "id < 10", "true"), "no_effect"),
    }, fees
