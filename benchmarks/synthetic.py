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
select range // 1000 as account_id, current_date - 999 + (range % 1000)::int as charge_date,
    'region ' || range // 1000 % 7 as region, (hash(range) % 1000000 / 100)::decimal(18, 2) as basis
from range({})"""
_FEE = "(basis * case when region = 'region 0' then 0.021 else {} end)::decimal(18, 2)"
_BRANCH = """
    {% if var('open_only', true) %}and entries.entry_status = 'open'
    {% else %}and entries.region_id in (select region_id from {{ ref('stg_regions') }})
    {% endif %}"""
FEES = "models/marts/fct_fees.sql"


def name_of(number: int) -> str:
    return f"fct_b{number // BATCH:03}_{number % BATCH:02}"


def model_sql(name: str, depth: int = 1, branches: bool = False) -> str:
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
    branch = _BRANCH if branches else ""
    return f"""with step_0 as (
    select entries.entry_id, entries.entry_date, entries.entry_status, regions.region,
{amounts}
    from {{{{ ref('stg_entries') }}}} as entries
    inner join {{{{ ref('stg_regions') }}}} as regions on entries.region_id = regions.region_id
    where regions.region != '{name}'{branch}
){steps}
select {names} from step_{depth}
"""


def _column(name: str, kind: str, *tests: str) -> dict:
    column = {
        "name": name,
        "data_type": kind,
        "description": f"The {name}.",
        "data_tests": [*tests],
    }
    is_amount = kind.startswith(("double", "decimal"))
    return column | ({"config": {"meta": {"additivity": "additive"}}} if is_amount else {})


def _entry(name: str, tests: int) -> dict:
    columns = {column: _column(column, kind) for column, kind in COLUMNS.items()}
    statuses = {"accepted_values": {"arguments": {"values": ["open"]}}}
    wanted = [("entry_id", "unique"), ("entry_id", "not_null"), ("entry_status", statuses)]
    wanted += [
        (f"amount_{n % 8}", {"not_null": {"name": f"{name}_has_{n}"}}) for n in range(tests - 3)
    ]
    for column, test in wanted[:tests]:
        columns[column]["data_tests"].append(test)
    return _described(name, ["entry_id"], [*columns.values()])


def _described(name: str, grain: list[str], columns: list[dict]) -> dict:
    meta = {"owner": "finance@example.com", "grain": grain}
    config = {"contract": {"enforced": True}, "meta": meta}
    return {"name": name, "description": "Entries.", "config": config, "columns": columns}


def git(folder: Path, *arguments: str, text: str | None = None) -> None:
    author = ("-c", "user.name=Bench", "-c", "user.email=bench@example.com")
    subprocess.run(["git", *author, *arguments], cwd=folder, input=text, text=True, check=True)


def project(folder: Path, models: int, tests: int = 10, depth: int = 1) -> Path:
    """Every third model has a Jinja branch."""
    files = dict(_FILES)
    for number, name in enumerate(map(name_of, range(models))):
        files[f"models/marts/{name}.sql"] = model_sql(name, depth, branches=number % 3 == 0)
        files[f"models/marts/{name}.yml"] = yaml.safe_dump({"models": [_entry(name, tests)]})
    return _committed(folder, files)


def fees(folder: Path, rows: int, columns: int) -> Path:
    """One built model over a thousand days. Four of its columns are not fees."""
    amounts = {f"fee_{n}": _FEE.format(f"0.0{n + 1}") for n in range(columns - 4)}
    select = ",\n".join(f"    {sql} as {name}" for name, sql in amounts.items())
    described = [
        _column("account_id", "bigint", "not_null"),
        _column("charge_date", "date", "not_null"),
        _column("region", "varchar"),
        *(_column(name, "decimal(18, 2)") for name in ("basis", *amounts)),
    ]
    model = _described("fct_fees", ["account_id", "charge_date"], described)
    model["data_tests"] = [{"unique": {"column_name": "account_id || '/' || charge_date"}}]
    sources = [{"name": "main", "tables": [{"name": "charges"}]}]
    files = {path: text for path, text in _FILES.items() if not path.startswith("models/")} | {
        FEES: f"select account_id, charge_date, region, basis,\n{select}\n"
        "from {{ source('main', 'charges') }}\n",
        "models/_fees.yml": yaml.safe_dump({"sources": sources, "models": [model]}),
    }
    with duckdb.connect(_committed(folder, files) / "prod.duckdb") as production:
        production.execute(_CHARGES.format(rows))
    return after_dbt(folder, "run")


def _committed(folder: Path, files: dict[str, str]) -> Path:
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "FIN-1 Start")
    return folder


def after_dbt(folder: Path, *arguments: str) -> Path:
    cost(BIN / "dbt", *arguments, cwd=folder)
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
