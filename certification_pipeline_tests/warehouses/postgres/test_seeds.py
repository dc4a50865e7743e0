"""dbt sends PostgreSQL a seed's values as it has parsed them, and not the file's text."""

import yaml

from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings
from certification_pipeline_tests.support import dbt, write
from certification_pipeline_tests.warehouses.sites import SCHEMA, Comparer

RATES = """\
whole,amount,share,day,flag,note,code
1.0,"1,000.50",5%, 2026-01-02,TRUE,it's,007
20.0,$2,1e2,,false,nULL,1.0
, ,NULL,2026-01-03,, padded ,
"""


def test_a_seeds_query_gives_what_dbt_loads(site, tmp_path):
    files = {
        "dbt_project.yml": "{name: shop, profile: shop, seeds: {+column_types: {code: text}}}",
        "profiles.yml": yaml.safe_dump({"shop": {"outputs": {"default": site.builder}}}),
        "seeds/rates.csv": RATES,
    }
    dbt(write(tmp_path, files), "seed")
    with open_working_tree(Settings(project_dir=tmp_path)) as workspace:
        query = workspace.compile(["seed.shop.rates"]).compiled["seed.shop.rates"]

    with site.session() as session:
        found = Comparer(session, site.dialect).compare(f"table {SCHEMA}.rates", query)

    assert (found.rows_after, found.rows.total, found.retyped_columns) == (3, 0, ())
