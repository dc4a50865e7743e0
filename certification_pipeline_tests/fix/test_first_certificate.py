"""The story of docs/first-certificate.md, with the commands that the page shows."""

import re
import shlex

import duckdb

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import ROOT, commit, git, write

SOURCES = {
    "customers": "select range + 1 as customer_id, 'Name ' || range as name from range(4)",
    "products": "select range + 1 as product_id, 2.5::decimal(9, 2) as price from range(3)",
    "orders": "select range + 1 as order_id, range % 4 + 1 as customer_id, 'paid' as status"
    " from range(6)",
    "items": "select range + 1 as item_id, range % 6 + 1 as order_id, range % 3 + 1 as product_id"
    " from range(9)",
}
MARTS = {
    "dim_customers": ("customer_id", "select * from {customers}"),
    "dim_products": ("product_id", "select product_id, price from {products}"),
    "fct_orders": ("order_id", "with final as (select * from {orders})\nselect * from final"),
    "fct_items": ("item_id", "select i.*, price from {items} i join {products} using (product_id)"),
    "rpt_customers": ("customer_id", "select customer_id, count(*) as n from {orders} group by 1"),
}
AS_SOURCES = {name: f"{{{{ source('raw', '{name}') }}}}" for name in SOURCES}
PROJECT = {
    ".gitignore": "*.duckdb\n",
    "dbt_project.yml": "name: shop\nprofile: shop\nmodels: {+materialized: table}\n",
    "profiles.yml": "shop: {target: prod, outputs: {prod: {type: duckdb, path: prod.duckdb}}}\n",
    "models/_sources.yml": "sources:\n  - name: raw\n    schema: main\n    tables:\n"
    + "".join(f"      - name: {name}\n" for name in SOURCES),
    "models/marts/_models.yml": "models:\n"
    + "".join(
        f"  - name: {name}\n    columns:\n      - name: {key}\n        tests: [unique, not_null]\n"
        for name, (key, _) in MARTS.items()
    ),
    **{f"models/marts/{name}.sql": sql.format(**AS_SOURCES) for name, (_, sql) in MARTS.items()},
}


def test_five_marts_with_no_contracts_get_five_certificates(tmp_path):
    commit(tmp_path, "FIN-1: Start", PROJECT)
    with duckdb.connect(tmp_path / "prod.duckdb") as production:
        for name, sql in {**SOURCES, **{name: sql for name, (_, sql) in MARTS.items()}}.items():
            production.execute(f"create table {name} as {sql.format(**{s: s for s in SOURCES})}")
    page = (ROOT / "docs/first-certificate.md").read_text()
    story = re.search(r"```sh\n(certify init.*?)```", page, re.DOTALL)[1]
    init, fix, describe, add_and_commit, run = story.splitlines()

    def certify(line, *more):
        done = invoke(*shlex.split(line, comments=True)[1:], *more, "--project-dir", tmp_path)
        assert done.exit_code == 0, done
        return done.stdout

    assert "certify fix --owner EMAIL" in certify(init)
    assert "+        data_type: decimal(9,2)" in certify(fix, "--dry-run")
    assert git(tmp_path, "status", "--porcelain") == "?? certification.yml"
    assert "Describe `order_id`, `customer_id`, `status`." in certify(fix)

    assert describe.startswith("#")
    typed = (tmp_path / "models/marts/_models.yml").read_text()
    described = re.sub(r"( +)data_type: .*\n", r"\g<0>\1description: What it means.\n", typed)
    write(tmp_path, {"models/marts/_models.yml": described})
    for command in add_and_commit.split("&&"):
        git(tmp_path, *shlex.split(command)[1:])
    assert "5 certified" in certify(run)
