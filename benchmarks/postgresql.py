"""`certify run` beside `dbt build`, on a PostgreSQL server of its own.

python benchmarks/postgresql.py [ROWS...]
"""

import sys

import synthetic
import work
import yaml
from measuring import BIN, cost, side_by_side

from certification_pipeline_tests.ledger.postgres import Postgres, running_postgres

_STAGING = {
    "stg_entries": "select n::bigint as entry_id, current_date as entry_date,"
    " 'open' as entry_status, n % 5 as region_id, n::numeric as amount"
    " from generate_series(1, {rows}) as n\n",
    "stg_regions": "select n as region_id, 'r' || n as region from generate_series(0, 4) as n\n",
}


def measure(server: Postgres, rows: int) -> str:
    database = server.new_production()
    folder = synthetic.project(work.SCRATCH / database, synthetic.BATCH)
    outputs = {role: server.output(database, role, threads=4) for role in ("reader", "builder")}
    profile = {"bench": {"target": "reader", "outputs": outputs}}
    (folder / "profiles.yml").write_text(yaml.safe_dump(profile))
    for name, sql in _STAGING.items():
        (folder / f"models/staging/{name}.sql").write_text(sql.format(rows=rows))
    for path in folder.glob("models/marts/*.yml"):
        path.write_text(path.read_text().replace("data_type: double", "data_type: numeric"))
    synthetic.git(folder, "commit", "--quiet", "--all", "--amend", "--no-edit")
    cost(BIN / "dbt", "run", "--target", "builder", cwd=folder)
    ours, theirs = side_by_side(
        lambda: work.cold_run(folder), lambda: work.cold_dbt(folder, "build", "--target", "builder")
    )
    return f"| {rows:,} | {ours} | {theirs} | {ours.seconds / theirs.seconds:.2f} |"


if __name__ == "__main__":
    print("| Rows in each of 40 models | `run` | `dbt build` | Ratio |\n|---|---|---|---|")
    with running_postgres() as server:
        for rows in map(int, sys.argv[1:] or [1000, 20_000]):
            print(measure(server, rows), flush=True)
