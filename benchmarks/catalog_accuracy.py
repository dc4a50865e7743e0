"""The catalog gate on real dbt projects: false alarms, seeded misspellings and CPU time.

    python benchmarks/catalog_accuracy.py [--shuffle SEED] [--speed] [--verbose]

The projects built for real, so every `error` on them is a false alarm. The misspellings are
chosen from sqlglot's parse and the catalog alone, with no help from the gate.
"""

import argparse
import gzip
import hashlib
import json
import os
import random
import re
import resource
import string
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from certification_pipeline.catalogs import open_catalog
from certification_pipeline.gates.catalog import SqlChecker, check_models
from certification_pipeline.policy import default_policy
from certification_pipeline.project.manifest import load_manifest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
POLICY = default_policy()
TODAY = date(2026, 1, 1)
WITH_BYTECODE = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
PER_CLAUSE = 2
CLAUSES = (exp.Where, exp.Join, exp.Group, exp.Having, exp.Qualify, exp.Order, exp.Window)

# The peer: sqlglot's parse and qualify() of each model, given the catalog's schemas.
PEER = """
import json, sys, sqlglot
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema
manifest, catalog = (json.load(open(path)) for path in sys.argv[1:])
dialect, tables = manifest["metadata"]["adapter_type"], {}
for table in (catalog["nodes"] | catalog["sources"]).values():
    where = table["metadata"]
    if columns := {c["name"]: c["type"] for c in table["columns"].values()}:
        tables.setdefault(where["database"], {}).setdefault(where["schema"], {})[where["name"]] = columns
schema = MappingSchema(tables, dialect=dialect)
for node in manifest["nodes"].values():
    if node["resource_type"] == "model" and node.get("compiled_code"):
        try:
            qualify(sqlglot.parse_one(node["compiled_code"], dialect=dialect), schema=schema, dialect=dialect)
        except Exception:
            pass
"""  # noqa: E501


class Case(NamedTuple):
    model: str
    clause: str
    start: int
    name: str
    typo: str


def unpacked(source, folder):
    """The paths of the project's manifest and catalog."""
    paths = [folder / f"{source.name}-{name}" for name in ("manifest.json", "catalog.json")]
    for path, name in zip(paths, ("manifest.json.gz", "catalog.json.gz"), strict=True):
        path.write_bytes(gzip.decompress((source / name).read_bytes()))
    return paths


def opened(manifest, catalog):
    project = load_manifest(manifest)
    return project, open_catalog(str(catalog), project.adapter, POLICY.datahub)


def cases_of(project, catalog, shuffle=None):
    """Each choice is seeded by its own model and place, so the order of the inputs is moot."""
    models = [m for m in project.models.values() if m.unique_id in project.compiled]
    if shuffle is not None:
        random.Random(shuffle).shuffle(models)
    known = catalog.datasets([node.relation.parts for node in project.nodes.values()])
    columns = {f.path[-1].lower() for dataset in known.values() for f in dataset.fields or ()}
    listed = {".".join(name).lower() for name, dataset in known.items() if dataset.fields}
    return sorted(
        case for model in models for case in _cases_in(model.unique_id, project, listed, columns)
    )


def _cases_in(model, project, listed, columns):
    sql = project.compiled[model]
    try:
        tree = sqlglot.parse_one(sql, dialect=project.adapter)
    except sqlglot.errors.SqlglotError:
        return
    ctes = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    read = {".".join(p.name for p in table.parts).lower() for table in tree.find_all(exp.Table)}
    if not read <= listed | ctes:
        return
    taken = columns | set(re.findall(r"\w+", sql.lower()))
    places = defaultdict(set)
    for node in _column_names(tree):
        start, end = node.meta.get("start", 0), node.meta.get("end", -1) + 1
        if re.fullmatch(r"[A-Za-z_]\w{2,}", node.name) and node.name in sql[start:end]:
            clause = node.find_ancestor(*CLAUSES, exp.Select)
            places[clause.key if clause else "select"].add((sql.index(node.name, start), node.name))
    for clause, found in places.items():
        chance = random.Random(f"{model} {clause}")
        for start, name in chance.sample(sorted(found), min(PER_CLAUSE, len(found))):
            yield Case(model, clause, start, name, _typo(name, taken, chance))


def _column_names(tree):
    yield from (c.this for c in tree.find_all(exp.Column) if isinstance(c.this, exp.Identifier))
    yield from (key for join in tree.find_all(exp.Join) for key in join.args.get("using") or ())


def _typo(name, taken, chance):
    keywords = sqlglot.Tokenizer.KEYWORDS
    while True:
        at, letter = chance.randrange(1, len(name)), chance.choice(string.ascii_lowercase)
        head, tail = name[:at], name[at:]
        swapped = head[:-1] + tail[0] + head[-1] + tail[1:]
        typo = chance.choice(
            [head + tail[1:], head + letter + tail, head + letter + tail[1:], swapped]
        )
        if typo.lower() not in taken and typo.upper() not in keywords and not typo[0].isdigit():
            return typo


def false_alarms(project, catalog):
    results = check_models(project, list(project.models.values()), POLICY, catalog, TODAY)
    return [(key, error.message) for key, result in results.items() for error in result.errors]


def missed(project, catalog, cases):
    """Each case is a new model beside its original, with the same parents."""
    twins, compiled = {}, dict(project.compiled)
    for number, case in enumerate(cases):
        key, sql = f"{case.model}.{number}", project.compiled[case.model]
        model = project.models[case.model]
        relation = replace(model.relation, identifier=f"twin_{number}")
        twins[key] = replace(model, unique_id=key, relation=relation, tests=())
        compiled[key] = sql[: case.start] + case.typo + sql[case.start + len(case.name) :]
    project = replace(project, nodes={**project.nodes, **twins}, compiled=compiled)
    results = check_models(project, list(twins.values()), POLICY, catalog, TODAY)
    return [
        case
        for case, result in zip(cases, results.values(), strict=True)
        if case.typo not in [error.name for error in result.errors]
    ]


def showcase_views(folder):
    """The gate's result for each view definition in the showcase that is written in SQL."""
    path = folder / "showcase.json"
    packed = DATA / "datahub-metadata" / "showcase-ecommerce.json.gz"
    path.write_bytes(gzip.decompress(packed.read_bytes()))
    views = {}
    for record in json.loads(path.read_text()):
        if record.get("aspectName") == "viewProperties":
            aspect = record["aspect"].get("json") or json.loads(record["aspect"]["value"])
            if aspect["viewLanguage"].lower() == "sql":
                views[record["entityUrn"]] = aspect.get("formattedViewLogic") or aspect["viewLogic"]
    checker = SqlChecker(open_catalog(str(path), "snowflake", POLICY.datahub), "snowflake", POLICY)
    return {urn: judgement.result for urn, judgement in checker.check(views).items()}


def cpu_seconds(*command):
    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    done = subprocess.run(command, capture_output=True, text=True, env=WITH_BYTECODE)
    assert done.returncode in (0, 3), done.stderr
    return spent() - before


def speed(projects):
    certify = Path(sys.executable).parent / "certify"
    ours = theirs = 0
    cpu_seconds(sys.executable, "-c", "import certification_pipeline.pipeline.sql")  # bytecode
    for manifest, catalog in projects:
        gate = ("check", "--gate", "catalog", "--manifest", manifest, "--catalog", catalog)
        ours += cpu_seconds(certify, *gate, "--format", "json")
        theirs += cpu_seconds(sys.executable, "-c", PEER, manifest, catalog)
    print(f"CPU: {ours:.1f} s, sqlglot's qualify() {theirs:.1f} s, ratio {ours / theirs:.2f}")


def accuracy(projects, folder, shuffle, verbose):
    models, alarms, every_case, misses = 0, [], [], []
    for paths in projects:
        project, catalog = opened(*paths)
        cases = cases_of(project, catalog, shuffle)
        models += len(project.models)
        alarms += false_alarms(project, catalog)
        every_case += cases
        misses += missed(project, catalog, cases)
    views = showcase_views(folder)
    alarms += [(urn, error.message) for urn, result in views.items() for error in result.errors]
    read = sum(result.status != "inconclusive" for result in views.values())
    caught = 1 - len(misses) / len(every_case)
    print(f"False alarms: {len(alarms)} in {models:,} models and {read} of {len(views)} views")
    print(f"Misspellings caught: {caught:.2%} of {len(every_case):,}")
    lost = Counter(case.clause for case in misses)
    for clause, count in sorted(Counter(case.clause for case in every_case).items()):
        print(f"  {clause:8} {count - lost[clause]:,} of {count:,}")
    print("Case set:", hashlib.sha256(json.dumps(sorted(every_case)).encode()).hexdigest()[:16])
    for line in [*alarms, *misses] if verbose else ():
        print(*line)
    return not alarms and caught >= 0.995


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shuffle", type=int, help="shuffle the projects and their models")
    parser.add_argument("--speed", action="store_true", help="time it beside qualify() instead")
    parser.add_argument("--verbose", action="store_true", help="list each false alarm and miss")
    options = parser.parse_args()
    if not DATA.is_dir():
        return print("Skipped: the public data sets are not beside this checkout.")
    sources = sorted(path for path in (DATA / "dbt-artifacts").iterdir() if path.is_dir())
    if options.shuffle is not None:
        random.Random(options.shuffle).shuffle(sources)
    with tempfile.TemporaryDirectory() as scratch:
        projects = [unpacked(source, Path(scratch)) for source in sources]
        if options.speed:
            return speed(projects)
        return int(not accuracy(projects, Path(scratch), options.shuffle, options.verbose))


if __name__ == "__main__":
    sys.exit(main())
