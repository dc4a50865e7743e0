"""The export, read as an auditor reads it."""

import re
from datetime import date

import pytest

from certification_pipeline.policy.root import Waiver
from certification_pipeline.report import AppliedWaiver, Finding, GateResult, TracedCommit
from certification_pipeline.report.sandbox import DataTestResult, Job, Rows, SandboxEvidence
from certification_pipeline_tests.audit.closing import score
from certification_pipeline_tests.audit.manual import says
from certification_pipeline_tests.audit.pack import Pack, words
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.ledger.story import POLICY, Story, parsed, uid
from certification_pipeline_tests.shop import Shop
from certification_pipeline_tests.support import commit

FEES, CONTROLLER = uid("fct_fees"), "controller@example.com"
TERMS = {
    "reason": "Its team is being formed.",
    "approver": CONTROLLER,
    "expires": date(2026, 6, 30),
}
WAIVING = POLICY.model_copy(update={"waivers": (Waiver(model="fct_fees", rule="owner", **TERMS),)})
WAIVED = Finding(rule="owner", severity="warning", message="None.", waiver=AppliedWaiver(**TERMS))
DUPLICATES = "6 combinations of day and client appear more than once."
FAILING = GateResult.judge(
    "sandbox",
    [Finding(rule="data_test", severity="error", message=DUPLICATES)],
    tests=[DataTestResult(test="unique", status="fail", query="select day from fees")],
)


def traced(*tickets):
    commits = [TracedCommit(commit="c" * 40, subject="Fees", author="ci", tickets=tickets)]
    return GateResult(gate="traceability", status="passed", commits=commits if tickets else [])


@pytest.fixture
def story(tmp_path):
    story = Story(f"sqlite:///{tmp_path}/ledger.db")
    story.head(fct_fees="a")
    with story.ledger:
        yield story


@says("is the run that the label rested on")
@says("An earlier run is included if", "In `timeline.csv`", "The same for a spreadsheet")
@pytest.mark.parametrize("period", [(), ("--from", "2026-04-10", "--to", "2026-04-10")])
def test_a_renewed_label_rests_on_the_renewal_which_links_to_the_tickets(story, tmp_path, period):
    first = story.run(gates=[traced("FIN-7")])
    story.wait(days=25)
    renewal = story.run(gates=[traced()])
    pack = Pack(story, tmp_path / "out", *period)
    (day,) = (r for r in pack.timeline if r["from_utc"] <= "2026-04-10 12" < r["until_utc"])
    assert (day["certified"], day["run_id"]) == ("yes", renewal.run_id)
    assert pack.path(renewal) in pack.index
    assert "No change since 2026-03-02" in words(pack.page(renewal))
    link = re.search(r'href="([^"]+)">Its tickets: FIN-7', pack.page(renewal))
    assert f"runs/{link[1]}" == pack.path(first)


@says("Each model has one list in order")
def test_all_that_happened_is_one_list_in_order(url, tmp_path):
    story = Story(url)
    with story.ledger:
        story.head(fct_fees="a")
        story.run(policy=WAIVING, gates=[GateResult.judge("static", [WAIVED])])
        story.ledger.hold(FEES, CONTROLLER, "Disputed.")
        story.run(policy=WAIVING, verdict="failed", gates=[FAILING])
        story.ledger.release(FEES, CONTROLLER, "Settled.")
    pack = Pack(story, tmp_path / "out")
    expected = [
        ("never_certified", "first saw it"),
        ("never_certified", "Its team is being formed."),
        ("certified", "It was certified"),
        ("held", "Disputed."),
        ("held", DUPLICATES),
        ("failed", "Settled."),
    ]
    for row, (code, text) in zip(pack.timeline[1:], expected, strict=True):
        assert row["reason_code"] == code and text in (row["what_happened"] or row["reason"])
    assert re.search(".*".join(re.escape(text) for _, text in expected), words(pack.index))


def test_a_failure_is_told_in_the_banner_and_its_query_below(story, tmp_path):
    failure = story.run(verdict="failed", gates=[FAILING])
    pack = Pack(story, tmp_path / "out")
    assert DUPLICATES in pack.top(failure)
    assert "select day from fees" in pack.page(failure)


@says("A page for each run", "Its faults, waivers, warnings and holds come first")
def test_a_waiver_a_warning_and_a_hold_are_at_the_top(story, tmp_path):
    old = Finding(rule="deprecated_source", severity="warning", message="Its source is deprecated.")
    waived = story.run(gates=[GateResult.judge("static", [WAIVED])])
    warned = story.run(gates=[GateResult.judge("catalog", [old])])
    story.ledger.hold(FEES, CONTROLLER, "Disputed.")
    held = story.run()
    pack = Pack(story, tmp_path / "out")
    assert f"Waived by {CONTROLLER} through 2026-06-30" in pack.top(waived)
    assert "Certified, with a warning." in pack.top(warned) and old.message in pack.top(warned)
    assert "Certified, but on hold." in pack.top(held) and "Disputed." in pack.top(held)
    assert "On hold at the end of the audited dates" in pack.top(waived)


def test_a_page_has_the_claims_the_tests_the_cost_and_the_policy(url, tmp_path):
    tests = [
        DataTestResult(test="not_null", status="pass"),
        DataTestResult(test="volume", status="not_run", message="It is excluded."),
        DataTestResult(
            test="rounds", kind="unit", status="fail", actual=Rows(columns=["fee"], rows=[["1.24"]])
        ),
    ]
    seen = SandboxEvidence(
        warehouse="bigquery",
        overlaid=[uid("stg_rates")],
        jobs=[Job(id="job_1", purpose="tests", bytes_billed=10_485_760)],
        bytes_billed=10_485_760,
        cost_usd=0.0001,
    )
    gate = GateResult(gate="sandbox", status="failed", tests=tests, sandbox=seen)
    story = Story(url)
    with story.ledger:
        result = story.run(verdict="failed", gates=[gate])
    page = words(Pack(story, tmp_path / "out").page(result))
    assert page.count("fresh") == page.count("Not checked that the production table is fresh") == 1
    for text in (
        "Shown that its data tests pass",
        "Not so that its unit tests pass",
        "It is excluded.",
        "does not expect: fee 1.24",
        "not read from production: stg_rates",
        "10,485,760 bytes billed, $0.0001",
        "job_1 tests 10,485,760",
        "sandbox.max_bytes_billed 2000000000",
    ):
        assert text in page


@says("Each model has its [mutation score]")
def test_a_score_is_shown_only_for_the_code_that_it_was_taken_of(story, tmp_path):
    old = story.run()
    score(story)
    assert "There is no mutation score" not in Pack(story, tmp_path / "out").index
    story.head(fct_fees="b")
    new = story.run()
    pack = Pack(story, tmp_path / "out")
    assert "Mutation score: 0.95" in pack.page(old)
    assert all("There is no mutation score" in page for page in (pack.page(new), pack.index))


@says("A renamed model keeps its list", "If you name models")
def test_an_export_of_one_model_has_its_former_names_and_no_other_model(story, tmp_path):
    story.head(fct_fees="a", rpt_other="a")
    before, _ = story.run(), story.run("rpt_other")
    renamed = parsed(fct_charges="a", rpt_other="a")
    table = {"relation": story.state().model.relation}
    renamed.in_scope[uid("fct_charges")] = renamed.in_scope[uid("fct_charges")].model_copy(
        update=table
    )
    story.ledger.record_head(story.new_commit(), story.tick(), renamed)
    after = story.run("fct_charges")
    pack = Pack(story, tmp_path / "out", "fct_charges")
    assert {run["run_id"] for run in pack.runs} == {before.run_id, after.run_id}
    assert {row["model"] for row in pack.timeline} == {uid("fct_charges")}
    assert {row["known_as"] for row in pack.timeline} == {FEES, uid("fct_charges")}
    assert "rpt_other" not in pack.index + (pack.folder / "heads.json").read_text()

    Pack(story, tmp_path / "out")
    done = invoke("audit", "fct_charges", "--ledger", story.url, "--output", tmp_path / "out")
    assert done.exit_code == 2 and "has other models" in done.stderr


@says("Run it in the dbt project's folder", "it says of each dbt exposure")
@says("They hold no sample rows", "gives the same page for a run", "The pages need no network")
def test_real_runs_give_the_same_page_from_run_and_from_audit(tmp_path):
    shop, out = Shop(tmp_path / "shop"), tmp_path / "out"
    report = """exposures:
      - {name: board, type: dashboard, owner: {name: CFO}, depends_on: ["ref('fct_orders')"]}
    """
    commit(shop.folder, "FIN-2: Report", {"models/_exposures.yml": report})
    shop.execute("update stg_clients set client_id = null")
    made = shop.certify("run", "--format", "html").stdout
    assert shop.certify("audit", "--output", out).exit_code == 0
    [orders], [clients] = (out.glob(f"runs/{name}*") for name in ("fct_orders", "dim_clients"))

    facts = re.search("Table prod.*?(?= What the label means)", words(orders.read_text()))[0]
    assert facts in words(made)
    for text in ("Valid until", "what the code gives, in every row, as of", "* 100 as cents"):
        assert text in facts
    assert "Rows that fail" in made and "Rows that fail" not in clients.read_text()
    assert "board can be used" in (index := (out / "index.html").read_text())
    assert "default-src 'none'" in index and not re.search(r"src=|href=\"\w+:", index + made)
    assert "width=device-width" in index and 'content: " (" attr(href)' in index

    shop.certify("hold", "fct_orders", "--reason", "Disputed.")
    shop.certify("audit", "--output", out)
    assert re.search(
        "board cannot be used.*fct_orders: Put on hold", words((out / "index.html").read_text())
    )
