"""One project, with a model for each thing that `fix` must get right, is fixed once."""

import json
import shutil
from difflib import ndiff

import duckdb
import pytest
import yaml

from certification_pipeline.errors import InputError
from certification_pipeline.pipeline.fix import files
from certification_pipeline.render import fix as forms
from certification_pipeline.report.fix import Fixes
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.shop import CLIENTS_SQL, Shop
from certification_pipeline_tests.support import CASES, dbt, git, write

MARTS = "models/marts/_marts.yml"
# It lacks most tables. stg_clients is behind its code, and rpt_history has kept a duplicate.
PRODUCTION = """
    create table stg_clients as select 1::bigint client_id, 'Ann' as name;
    create table dim_clients as from (values (1), (2)) t (client_id);
    create table fct_daily as select date '2025-12-31' as day, 1 client_id, 5::hugeint amount;
    create table rpt_history as from (values (9), (9)) t (order_id);
"""
SHOWN = "  sandbox: {sample_columns: [status, marital_status]}\n"
MASKED = "select 'hush_' || status as visa_status from {{ ref('orders') }}"


class Fixed:
    def __init__(self, folder):
        self.folder, self.before = folder, self.read(folder)
        self.first, self.files = self.fix(), self.read(folder)
        self.second = self.fix()

    def fix(self, *options):
        arguments = ("--owner", "data@example.com", "--project-dir", self.folder, *options)
        done = invoke("fix", *arguments, "--format", "json")
        assert done.exit_code == 0, done
        return json.loads(done.stdout)

    @staticmethod
    def read(folder):
        found = (path for path in (folder / "models").rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.read_bytes().decode() for path in found}

    def entry(self, name):
        texts = (text for path, text in self.files.items() if path.endswith(".yml"))
        entries = (entry for text in texts for entry in yaml.safe_load(text)["models"])
        return next(entry for entry in entries if entry["name"] == name)

    def columns(self, name, key):
        return {column["name"]: column.get(key) for column in self.entry(name)["columns"]}

    def report(self, name):
        return next(model for model in self.first["models"] if model["name"] == name)

    def said(self, name, part):
        return " ".join(self.report(name)[part])


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    folder = shutil.copytree(CASES / "fix", tmp_path_factory.mktemp("fix") / "project")
    text = (folder / MARTS).read_bytes()
    (folder / MARTS).write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    policy = (folder / "certification.yml").read_text() + SHOWN
    write(folder, {"certification.yml": policy, "models/marts/rpt_masked.sql": MASKED})
    with duckdb.connect(folder / "prod.duckdb") as production:
        production.execute(PRODUCTION)
    return Fixed(folder)


def test_types_are_the_candidates_even_where_production_is_behind(fixed):
    assert fixed.columns("dim_clients", "data_type") == {
        "client_id": "smallint",
        **dict.fromkeys(("client_name", "Legal Name", "marital_status"), "varchar"),
        "order": "integer",
    }
    assert fixed.columns("rpt_stale", "data_type") == {"Number": "int", "third": "double"}
    assert fixed.entry("fct_daily")["config"]["on_schema_change"] == "append_new_columns"


def test_only_a_column_that_is_handed_on_gets_its_parents_description(fixed):
    assert fixed.columns("dim_clients", "description")["client_name"] == "{{ doc('name') }}"
    described = fixed.columns("fct_orders", "description")
    assert (described["amount"], described["day"]) == ("What one order cost.", None)
    assert fixed.columns("fct_daily", "description")["amount"] is None
    assert "additivity" not in fixed.files[MARTS]


@pytest.mark.parametrize(
    ("name", "grain"),
    [
        ("rpt_keyed", ["order_id"]),
        ("rpt_entity", ["order_id"]),
        ("fct_orders", ["order_id"]),
        ("fct_daily", ["day", "client_id"]),
    ],
)
def test_a_grain_that_is_known_is_written_and_tested(fixed, name, grain):
    assert fixed.entry(name)["config"]["meta"]["grain"] == grain
    assert "grain_tests" not in {finding["rule"] for finding in fixed.report(name)["findings"]}


def test_an_owner_goes_only_where_there_is_none(fixed):
    assert fixed.entry("dim_clients")["meta"]["owner"] == "data@example.com"
    assert fixed.entry("fct_daily")["config"]["meta"]["owner"] == "finance@example.com"


def test_a_star_becomes_its_columns(fixed):
    assert fixed.files["models/marts/fct_orders.sql"] == fixed.before[
        "models/marts/fct_orders.sql"
    ].replace(
        "select * from final",
        "select\n    order_id,\n    client_id,\n    day,\n    status,\n    amount\nfrom final",
    )
    assert "o.amount,\n    c.name,\n    2 *" in fixed.files["models/marts/rpt_joined.sql"]
    assert "models/marts/rpt_replaced.sql" not in fixed.first["files"]
    left = {finding["rule"]: finding for finding in fixed.report("rpt_replaced")["findings"]}
    assert left["select_star_in_final_cte"]["line"] == 3  # the file starts with blank lines


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("rpt_repeated", "its rows do not keep them"),
        ("rpt_repeated", "of 3 rows, 1 repeat `client_id`"),
        ("rpt_history", "of 2 rows in production, 1 repeat `order_id`"),
        ("rpt_gone", "the YAML lists `dropped`, which the SQL does not return"),
        ("dim_clients", "Values for `marital_status`: its values may not be shown"),
    ],
)
def test_what_would_break_the_build_or_show_pii_is_declined(fixed, name, why):
    assert why in fixed.said(name, "declined")
    assert "Ann" not in json.dumps(fixed.first)


def test_a_waived_rule_is_left_alone(fixed):
    assert "contract" not in fixed.entry("rpt_waived")["config"]


def test_proposals_have_evidence_and_are_not_written(fixed):
    assert "`no` (1), `paid` (2)" in fixed.said("fct_orders", "proposed")
    assert "to dim_clients, whose grain it is: all 3 rows" in fixed.said("fct_orders", "proposed")
    assert "The grain `client_id`, `day`" in fixed.said("rpt_unlisted", "proposed")
    assert "accepted_values" not in fixed.files[MARTS]
    assert "grain" not in fixed.entry("rpt_unlisted")["config"]["meta"]


def test_values_that_the_policy_does_not_allow_are_only_counted(fixed):
    assert "2 masked values" in fixed.said("rpt_masked", "proposed")
    assert "hush_" not in json.dumps(fixed.first)


def test_markdown_and_html_say_the_same_and_keep_users_text_as_text(fixed):
    hostile = json.dumps(fixed.first).replace("rpt_gone", "<i>gone").replace("dropped", "<u>")
    fixes = Fixes.model_validate_json(hostile)
    markdown, html = forms.markdown(fixes), forms.html(fixes)
    for page in (markdown, html):
        for words in ("wrote", "proposes", "not written", "for you", "data_type: smallint"):
            assert words in page
    assert "<i>" not in html and "<u>" not in html and "&lt;i&gt;gone" in html
    assert "### <i>" not in markdown and "```diff\n--- a/models/marts/" in markdown


def test_the_patch_makes_the_same_files(fixed, tmp_path):
    for path, text in fixed.before.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(text.encode())
    (tmp_path / "fix.diff").write_bytes(fixed.first["patch"].encode())
    git(tmp_path, "apply", "fix.diff")
    assert fixed.read(tmp_path) == fixed.files


def test_other_lines_stay_and_a_second_run_changes_nothing(fixed):
    old, new = (each[MARTS].splitlines(keepends=True) for each in (fixed.before, fixed.files))
    touched = [line[2:] for line in ndiff(old, new) if line.startswith("- ")]
    assert all(any(sign in line for sign in ("{", "[", "&", "*", "owner")) for line in touched)
    assert new[0] == "\ufeff# The marts.\r\n" and all(line.endswith("\r\n") for line in new)
    assert fixed.second["files"] == []
    assert not [model["changed"] for model in fixed.second["models"] if model["changed"]]


def test_dbt_builds_and_tests_all_that_was_written_and_accepted(fixed):
    accepted = fixed.fix("--accept", "fct_orders", "rpt_unlisted", "rpt_masked")
    orders, masked, unlisted = accepted["models"]
    assert {f["rule"] for f in (*orders["findings"], *unlisted["findings"])} == {"column_docs"}
    assert "2 masked values" in " ".join(masked["declined"])
    assert "hush_" not in json.dumps(accepted)
    built = dbt(fixed.folder, "build", "--log-level-file", "none", "--no-write-json").stdout
    for test in ("accepted_values_fct_orders_status", "relationships_fct_o", "unique_rpt_unlisted"):
        assert f"PASS {test}" in built


def test_a_model_that_does_not_build_is_named_and_its_secret_is_not(tmp_path):
    shop = Shop(tmp_path)
    shop.write(CLIENTS_SQL, "select", "select {{ env_var('KEY') }},")
    done = shop.certify("fix", "dim_clients", "--format", "markdown", env={"KEY": "hunter22"})
    assert (done.exit_code, "**not written**" in done.stdout) == (1, True), done
    assert "is broken" in done.stdout and "hunter22" not in done.stdout


@pytest.mark.parametrize("owner", ["", " ", "TODO", "EMAIL", "{{ env_var('SECRET') }}"])
def test_a_placeholder_is_no_owner(owner, tmp_path):
    done = invoke("fix", "--owner", owner, "--project-dir", tmp_path)
    assert (done.exit_code, "is not an address" in done.stderr) == (2, True)


def test_one_file_that_cannot_be_written_leaves_all_as_they_were(tmp_path):
    write(tmp_path, {"a.yml": "old", "b.yml": "edited meanwhile"})
    with pytest.raises(InputError, match="was edited meanwhile"):
        files.write([files.EditedFile(name, "old", "new") for name in ("a.yml", "b.yml")], tmp_path)
    assert {path.read_text() for path in tmp_path.iterdir()} == {"old", "edited meanwhile"}
