"""What people read: the page, many findings at once, and the pre-commit hook."""

import re
import shlex

import pytest
import yaml

from certification_pipeline.render import markdown, sarif, terminal
from certification_pipeline.report import Finding, GateResult, Report, Result
from certification_pipeline_tests.shop import POLICY
from certification_pipeline_tests.support import ROOT


def test_the_page_stands_alone_and_users_text_stays_text(shop):
    shop.commit(message="FIN-7: <script>alert(1)</script>")
    page = shop.certify("run", "fct_orders", "--format", "html").stdout
    assert "FIN-7: &lt;script&gt;" in page
    assert "What the label means" in page
    assert not [mark for mark in ("<script", "<link", "src=") if mark in page]


def test_hundreds_of_findings_are_counted_and_shown_in_full_on_request():
    def failed(name):
        finding = Finding(rule="owner", severity="error", message=f"{name} has no owner.")
        gates = (GateResult.judge("static", [finding]),)
        return Result(subject=name, verdict="failed", mode="rehearsal", gates=gates)

    report = Report(results=tuple(failed(f"fct_{number}") for number in range(300)))
    short, full = (terminal.text(report, show_all) for show_all in (False, True))
    assert "owner  300 in 300 of 300" in short
    assert (short.count("has no owner"), full.count("has no owner")) == (3, 300)


def test_the_pre_commit_hook_judges_what_is_not_yet_committed(shop):
    hook = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())[0]
    command = shlex.split(hook["entry"])[1:]
    assert shop.certify(*command).exit_code == 0
    shop.write(POLICY, "contract: off, ", "")
    done = shop.certify(*command)
    assert (done.exit_code, "is not enforced" in done.stdout) == (1, True)


def report_of(*findings, verdict="failed", hold=None, **sandbox):
    gates = (GateResult.judge("sandbox", findings, **sandbox),)
    about = {"subject": "model.a.fees", "name": "fees", "mode": "certification", "hold": hold}
    return Report(results=(Result(verdict=verdict, gates=gates, **about),))


def words_of(page):
    return " ".join(re.sub(r"[|`*]|---", " ", page).split())


@pytest.mark.parametrize("render", [terminal.text, markdown.page])
def test_unit_tests_are_counted_and_a_failure_shows_expected_and_actual_rows(render):
    rounding = {
        "name": "rounds_up",
        "expected": {"columns": ["day", "fee"], "rows": [["1", "0.13"]]},
        "actual": {"columns": ["day", "fee"], "rows": [["1", "0.12"], ["2", "0.50"]]},
    }
    tests = [
        {"test": "test.a.unique", "status": "pass"},
        {"test": "test.a.anomalies", "status": "not_run", "message": "It is excluded."},
        {"test": "unit_test.a.sums", "status": "pass", "kind": "unit"},
        {"test": "unit_test.a.rounds_up", "status": "fail", "kind": "unit", **rounding},
    ]
    finding = Finding(rule="unit_test", severity="error", message="It fails.", name="rounds_up")
    page = words_of(render(report_of(finding, tests=tests)))
    assert "1/1 tests, 1/2 unit tests, 1 not run" in page
    assert "day fee expected 1 0.13 actual 1 0.12 actual 2 0.50" in page
    assert "test.a.anomalies: It is excluded." in page


@pytest.mark.parametrize("render", [terminal.text, markdown.page, sarif.log])
def test_a_model_on_hold_is_not_called_certified(render):
    page = render(report_of(verdict="certified", hold={"by": "audit", "reason": "Restating."}))
    assert "fees has no label while audit has it on hold: Restating" in page
    assert "certified" not in page


@pytest.mark.parametrize("colour", [False, True])
def test_users_text_is_neither_markup_nor_an_escape_and_is_not_wrapped(colour, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    words = "[bold]a[/] :smile: " + "long " * 60 + "end"
    sample = {"digest": "", "columns": ["[red]c"], "rows": [[words], ["x\nforged\x1b[2J"]]}
    finding = Finding(rule="data_test", severity="error", message=f"{words}\x1b[2J", name="t")
    tests = [{"test": "t", "status": "fail", "sample": sample}]
    page = terminal.text(report_of(finding, tests=tests), colour=colour)
    assert page.count(words) == 2 and "[red]c" in page and "x forged" in page
    assert ("\x1b[31m" in page) == colour
    assert "\x1b" not in re.sub(r"\x1b\[\d+m", "", page)
