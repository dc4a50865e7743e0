"""Generated dbt projects whose models meet every standard."""

import json
import subprocess
from pathlib import Path

import duckdb
import yaml
from measuring import BIN, cost

COLUMNS = {
    "entry_id": "bigint",
    "entry_date": "date",
    "entry_status": "varchar",
    "region": "varchar",
    **{f"amount_{n}": "double" for n in range(8)},
}
BATCH = 40
FIRST = "fct_b000_00"

_FILES = {
    ".gitignore": "*.duckdb\ntarget\nlogs\n.user.yml\n",
    "certification.yml": "certification: {applies_to: ['models/marts/**']}\n",
    "dbt_project.yml": "{name: bench, profile: bench, models: {+materialized: table}}\n",
    "profiles.yml": "bench: {target: prod, outputs: {prod: {type: duckdb, path: prod.duckdb}}}\n",
    "models/staging/stg_entries.sql": "select range as entry_id, current_date as entry_date,"
    " 'open' as entry_status, range % 5 as region_id, range::double as amount from range(1000)\n",
    "models/staging/stg_regions.sql": "select range as region_id, 'r' || range as region"
    " from range(5)\n",
}

_CHARGES = """
create table charges as
select range // 400 as account_id, current_date - 400 + (range % 400)::int as charge_date,
    'region ' || range // 400 % 7 as region, (hash(range) % 1000000 / 100)::decimal(18, 2) as basis
from range({})"""
_FEES_SQL = """select account_id, charge_date, region, basis,
    (basis * case when region = 'region 0' then {} else 0.02 end)::decimal(18, 2) as fee
from {{{{ source('main', 'charges') }}}}
"""
_FEES_YAML = """
sources: [{name: main, tables: [{name: charges}]}]
models:
  - name: fct_fees
    config: {meta: {grain: [account_id, charge_date]}}
    columns: [{name: fee, config: {meta: {additivity: additive}}}]
"""


def name_of(number: int) -> str:
    return f"fct_b{number // BATCH:03}_{number % BATCH:02}"


def model_sql(name: str, depth: int = 1) -> str:
    """Its name is in its text, so that no cache serves one model's parse for another's."""
    names = ", ".join(COLUMNS)
    amounts = ",\n".join(
        f"        case when entries.amount > {n} then round(entries.amount * 1.{n}, 2) else 0 end"
        f" as amount_{n}"
        for n in range(8)
    )
    steps = "".join(
        f",\nstep_{n + 1} as (select {names} from step_{n} where entry_id >= 0)"
        for n in range(depth)
    )
    return f"""with step_0 as (
    select entries.entry_id, entries.entry_date, entries.entry_status, regions.region,
{amounts}
    from {{{{ ref('stg_entries') }}}} as entries
    inner join {{{{ ref('stg_regions') }}}} as regions on entries.region_id = regions.region_id
    where regions.region != '{name}'
){steps}
select {names} from step_{depth}
"""


def _entry(name: str, tests: int) -> dict:
    columns = {
        column: {"name": column, "data_type": kind, "description": f"The {column} of an entry."}
        | {"data_tests": []}
        | ({"config": {"meta": {"additivity": "additive"}}} if kind == "double" else {})
        for column, kind in COLUMNS.items()
    }
    statuses = {"accepted_values": {"arguments": {"values": ["open"]}}}
    wanted = [("entry_id", "unique"), ("entry_id", "not_null"), ("entry_status", statuses)]
    wanted += [
        (f"amount_{n % 8}", {"not_null": {"name": f"{name}_has_{n}"}}) for n in range(tests - 3)
    ]
    for column, test in wanted[:tests]:
        columns[column]["data_tests"].append(test)
    meta = {"owner": "finance@example.com", "grain": ["entry_id"]}
    config = {"contract": {"enforced": True}, "meta": meta}
    return {
        "name": name,
        "description": "Entries.",
        "config": config,
        "columns": [*columns.values()],
    }


def git(folder: Path, *arguments: str, text: str | None = None) -> None:
    author = ("-c", "user.name=Bench", "-c", "user.email=bench@example.com")
    subprocess.run(["git", *author, *arguments], cwd=folder, input=text, text=True, check=True)


def project(folder: Path, models: int, tests: int = 10, depth: int = 1) -> Path:
    files = dict(_FILES)
    for name in map(name_of, range(models)):
        files[f"models/marts/{name}.sql"] = model_sql(name, depth)
        files[f"models/marts/{name}.yml"] = yaml.safe_dump({"models": [_entry(name, tests)]})
    return _committed(folder, files)


def changed_fees(folder: Path, rows: int) -> Path:
    """One model of that many rows, with an uncommitted edit that moves a seventh of them."""
    files = {path: text for path, text in _FILES.items() if not path.startswith("models/")}
    sql = "models/marts/fct_fees.sql"
    _committed(folder, files | {sql: _FEES_SQL.format(0.02), "models/_fees.yml": _FEES_YAML})
    with duckdb.connect(folder / "prod.duckdb") as production:
        production.execute(_CHARGES.format(rows))
    after_dbt("run", folder)
    (folder / sql).write_text(_FEES_SQL.format(0.03))
    return folder


def _committed(folder: Path, files: dict[str, str]) -> Path:
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "FIN-1 Start")
    return folder


def after_dbt(command: str, folder: Path) -> Path:
    cost(BIN / "dbt", command, cwd=folder)
    return folder


def manifest(compiled: Path, models: int, folder: Path) -> Path:
    """A compiled batch of models, repeated under other names. dbt would take many minutes."""
    content = json.loads((compiled / "target" / "manifest.json").read_text())
    for section in ("nodes", "parent_map", "child_map"):
        text = json.dumps({key: node for key, node in content[section].items() if "_b000_" in key})
        for batch in range(1, models // BATCH):
            content[section] |= json.loads(text.replace("_b000_", f"_b{batch:03}_"))
    folder.mkdir()
    (folder / "manifest.json").write_text(json.dumps(content))
    return folder / "manifest.json"


def add_history(folder: Path, commits: int) -> None:
    """Of each ten commits, one edits a model's SQL, one its YAML, and the rest other files."""
    stream = []
    for number in range(commits):
        name = name_of(number // 10 % BATCH)
        path = {0: f"models/marts/{name}.sql", 1: f"models/marts/{name}.yml"}.get(number % 10)
        if path:
            old = (folder / path).read_text()
            text = old.replace("Entries.", f"Entries {number}.").replace(">= 0", f">= -{number}")
        else:
            path, text = f"notes/{number % 200}.txt", f"{number}\n"
        message = f"FIN-{number} Edit"
        stream += [
            "commit refs/heads/main",
            f"committer Bench <bench@example.com> {1.7e9 + number:.0f} +0000",
            f"data {len(message)}\n{message}",
            *(["from refs/heads/main^0"] if number == 0 else []),
            f"M 644 inline {path}\ndata {len(text)}\n{text}",
        ]
    git(folder, "fast-import", "--quiet", text="\n".join(stream) + "\n")
    git(folder, "reset", "--quiet", "--hard")
