"""Each mutant of the sample's accruals is also made by hand, and `dbt build` judges it."""

import json
from types import SimpleNamespace

import duckdb
import jinja2
import yaml

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.sample import ACCRUALS, ACCRUALS_SQL, MARTS_YAML, certified_sample
from certification_pipeline_tests.support import dbt, write

UNIT_TESTS = "models/marts/finance/_finance__unit_tests.yml"
KEPT_UNIT_TEST = "each_tier_prices_only_its_own_part"


def with_fewer_tests(folder):
    """So that some mutants are missed, and fifty builds are cheap."""
    marts, units = (yaml.safe_load((folder / f).read_text()) for f in (MARTS_YAML, UNIT_TESTS))
    [model] = [each for each in marts["models"] if each["name"] == ACCRUALS]
    model["columns"] = [column | {"data_tests": []} for column in model["columns"]]
    model["data_tests"][1:] = [{"not_null": {"arguments": {"column_name": "fee_usd"}}}]
    model["data_tests"][1]["not_null"]["config"] = {"severity": "warn"}
    [unit] = [each for each in units["unit_tests"] if each["name"] == KEPT_UNIT_TEST]
    files = {MARTS_YAML: json.dumps(marts), UNIT_TESTS: json.dumps({"unit_tests": [unit]})}
    write(folder, files | {"tests/assert_discounts_never_raise_a_fee.sql": None})
    return model, unit


def by_hand(folder, mutant):
    """The macros on the mutant's lines are written out, and its text is replaced there."""
    macros = "".join(path.read_text() for path in (folder / "macros").glob("*.sql"))
    names = vars(jinja2.Template(macros).make_module({"target": SimpleNamespace(type="duckdb")}))
    lines = (folder / ACCRUALS_SQL).read_text().split("\n")
    span = slice(mutant["line"] - 1, mutant["line"] + mutant["original"].count("\n"))
    text = jinja2.Template("\n".join(lines[span])).render(names, ref="{{{{ ref({!r}) }}}}".format)
    assert text.count(mutant["original"]) == 1, mutant
    lines[span] = [text.replace(mutant["original"], mutant["mutated"])]
    return "\n".join(lines)


def outcomes_of_dbt_build(folder, names):
    cheaply = ("--threads", "1", "--log-level-file", "none", "--log-level", "error")
    dbt(folder, "build", "--select", "path:models/marts/by_hand", *cheaply, check=False)
    results = json.loads((folder / "target/run_results.json").read_text())["results"]
    with duckdb.connect(folder / "prod.duckdb") as database:
        for name in names:
            statuses = {result["status"] for result in results if name in result["unique_id"]}
            if "fail" in statuses or "error" in statuses:
                yield "caught" if "fail" in statuses else "invalid"
                continue
            ours, theirs = f"from finance_marts.{name}", f"from finance_marts.{ACCRUALS}"
            both = f"({ours} except all {theirs}) union all ({theirs} except all {ours})"
            yield "missed" if database.execute(both).fetchone() else "no_effect"


def test_every_outcome_is_what_dbt_build_says_of_that_edit(tmp_path):
    folder = certified_sample(tmp_path).path
    model, unit = with_fewer_tests(folder)
    done = invoke("mutate", ACCRUALS, "--project-dir", folder, "--format", "json")
    [found] = json.loads(done.stdout)["models"]
    mutants = {f"copy_{number:03}": mutant for number, mutant in enumerate(found["mutants"])}
    # After a unit test has failed, dbt would not show that the model does not build.
    valid = [name for name, mutant in mutants.items() if mutant["outcome"] != "invalid"]
    properties = {
        "models": [model | {"name": name} for name in mutants],
        "unit_tests": [unit | {"model": name} for name in valid],
    }
    copies = {f"{name}.sql": by_hand(folder, mutant) for name, mutant in mutants.items()}
    write(folder / "models/marts/by_hand", copies | {"_copies.yml": json.dumps(properties)})

    judged = zip(mutants.values(), outcomes_of_dbt_build(folder, mutants), strict=True)

    assert [(mutant, said) for mutant, said in judged if mutant["outcome"] != said] == []
    assert {m["outcome"] for m in mutants.values()} == {"caught", "missed", "no_effect", "invalid"}
    assert len(mutants) >= 50 and not found["not_chosen"]
