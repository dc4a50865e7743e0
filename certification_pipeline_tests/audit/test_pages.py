"""The export, read as an auditor reads it."""

import csv
import html
import re
from datetime import date

import pytest

from certification_pipeline.policy.root import Waiver
from certification_pipeline.report import AppliedWaiver, Finding, GateResult, TracedCommit
from certification_pipeline.report.sandbox import DataTestResult, Job, Rows, SandboxEvidence
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.ledger.conftest import postgres, url  # noqa: F401
from certification_pipeline_tests.ledger.story import POLICY, Story, uid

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


def words(markup):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]+>", " ", markup)).split())


class Pack:
    def __init__(self, story, folder, *options):
        done = invoke("audit", "--ledger", story.url, "--output", folder, *options)
        assert done.exit_code == 0, done
        self.folder, self.index = folder, (folder / "index.html").read_text()
        self.timeline = self.rows("timeline.csv")

    def rows(self, name):
        with (self.folder / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def path(self, result):
        return next(run["page"] for run in self.rows("runs.csv") if run["run_id"] == result.run_id)

    def page(self, result):
        return (self.folder / self.path(result)).read_text()

    def top(self, result):
        return words(self.page(result).partition("<table")[0])


@pytest.fixture
def story(tmp_path):
    story = Story(f"sqlite:///{tmp_path}/ledger.db")
    story.head(fct_fees="a")
    with story.ledger:
        yield story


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


def test_all_that_happened_is_one_list_in_order(url, tmp_path):  # noqa: F811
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
    assert "On hold at the end of the audited period" in pack.top(waived)


def test_a_page_has_the_claims_the_tests_the_cost_and_the_policy(story, tmp_path):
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
    result = story.run(verdict="failed", gates=[gate])
    page = words(Pack(story, tmp_path / "out").page(result))
    assert page.count("fresh") == page.count("Not checked that the production table is fresh") == 1
    for text in (
        "Shown that its data tests pass",
        "Not so that its unit tests pass",
        "It is excluded.",
        "does not expect: fee 1.24",
        "not read from production: stg_rates",
        "10,485,760 bytes billed",
        "sandbox.max_bytes_billed 2000000000",
    ):
        assert text in page
