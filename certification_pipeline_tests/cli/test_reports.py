"""What people read: the page, many findings at once, and the pre-commit hook."""

import shlex

import yaml

from certification_pipeline.render import terminal
from certification_pipeline.report import Finding, GateResult, Report, Result
from certification_pipeline_tests.shop import POLICY
from certification_pipeline_tests.support import ROOT


def test_the_page_stands_alone_and_users_text_stays_text(shop):
    shop.commit(message="FIN-7: <script>alert(1)</script>")
    page = shop.certify("run", "fct_orders", "--format", "html").stdout
    assert "FIN-7: &lt;script&gt;" in page
    assert "It does not claim" in page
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
