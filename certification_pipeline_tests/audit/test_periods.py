"""The page of a closed period."""

import html
import re
import subprocess

import pytest

from certification_pipeline.pipeline.close.signatures import Signers
from certification_pipeline_tests.audit.closing import FEES, close, find
from certification_pipeline_tests.audit.manual import says
from certification_pipeline_tests.audit.pack import Pack, words
from certification_pipeline_tests.audit.test_audit import tamper
from certification_pipeline_tests.close.books import make_keys
from certification_pipeline_tests.ledger.story import Story


def certified(url):
    story = Story(url)
    story.head(fct_fees="a")
    story.run()
    return story


@pytest.fixture
def story(tmp_path):
    story = certified(f"sqlite:///{tmp_path}/ledger.db")
    with story.ledger:
        yield story


@says("| Signatures |", "The command fails if", "It trusts the record's own copy", "`closes/`")
def test_the_commands_on_the_page_check_the_signatures(url, tmp_path):
    listed = make_keys(tmp_path).lstrip("\ufeff").replace("\r", "")
    listed = listed.replace("bob@example.com", 'bob@example.com valid-before="20260401"')
    signers, story = Signers("signers", listed, "c" * 40), certified(url)
    with story.ledger:
        signed = close(story, sign=lambda text: signers.sign(text, tmp_path / "ann", story.time))
        approval = signers.sign(signed.text, tmp_path / "bob", story.time)
        story.ledger.approve(signed.id, approval)
    pack = Pack(story, tmp_path / "out", "--from", "2026-06-01", "--to", "2026-06-01")
    page = pack.period()
    assert "is closed and approved" in page
    assert "The approver is bob@example.com" in words(page) and approval.key in page

    def exit_codes():
        commands = map(html.unescape, re.findall("<pre>(ssh-keygen.*)</pre>", page))
        return [subprocess.run(each, shell=True, cwd=pack.folder).returncode for each in commands]

    assert exit_codes() == [0, 0]
    [record] = pack.folder.glob("closes/*.json")
    record.write_text(record.read_text().replace("132817.26", "132817.27"))
    assert exit_codes() == [255, 255]


@says("| Figures |", "| Sources |", "| Changes |", "| SQL |")
def test_it_has_the_figures_their_sources_the_changes_and_the_sql(story, tmp_path):
    commits = [{"commit": "d" * 40, "subject": "Round", "author": "Cy", "tickets": ["FIN-9"]}]
    january = close(story, changes=commits)
    rebuilt = {"rows": 1, "totals": {}}
    close(
        story,
        month=2,
        previous={"period": "2026-01", "close": january.id, "commit": "e" * 40},
        kept_history={"days": ["2026-02-03"], "matched_at": story.time, "rebuilt": rebuilt},
    )
    pack = Pack(story, tmp_path / "out")
    for text in (
        "Nobody has approved it.",
        "Rows 6,000 fee_usd 132,817.26",
        "prod.raw.sales 18,000 6,100",
        "dddddddd FIN-9 Round by Cy",
        "rate: 0.02",
        "dbt-core 1.11.16",
        "select amount * 0.02",
    ):
        assert text in words(pack.period())
    february = words(pack.period("2026-02"))
    assert "no change to it or an ancestor since the previous close, of 2026-01" in february
    assert "except on 2026-02-03" in february
    assert "It was closed through 2026-02-28." in pack.index


@says("begins with its state", "follows, newest first", "After a reopening")
def test_it_follows_a_change_a_reopening_and_the_restatement(story, tmp_path):
    def page():
        return words(Pack(story, tmp_path / "out").period())

    first = close(story)
    find(story, first)
    assert re.search(r"has changed since.*132,817\.26, and is now 132,817\.27", page())
    story.ledger.reopen("2026-01", [FEES], "Ann", "A late invoice.")
    assert "is reopened" in page()
    restated = {
        "before": first.record.models[0].figures,
        "changed_columns": ["fee_usd"],
        "reopening": story.state().periods[0].reopening,
        "changed_sources": ["source.finance.raw.sales"],
    }
    close(story, figures={"rows": 6001, "totals": {"fee_usd": "133000"}}, restatement=restated)
    _, newest, oldest = page().split("Closed at 2026")
    assert "fee_usd 132,817.26 133,000" in newest and "A late invoice." in newest
    assert "since reopened" in oldest and "since reopened" not in newest
    told = " ".join(row["what_happened"] for row in Pack(story, tmp_path / "out").timeline)
    assert re.search("closed 2026-01.*have changed.*reopened 2026-01.*closed 2026-01", told)


@pytest.mark.parametrize("kind", ["close_recorded", "period_closed", "run_started"])
def test_an_edit_to_any_chain_behind_it_leaves_it_unverified(story, tmp_path, kind):
    close(story)
    tamper(story, f"UPDATE certify_events SET body = body || ' ' WHERE kind = '{kind}'")
    pack = Pack(story, tmp_path / "out", exit_code=1)
    assert "Do not rely on this page" in pack.period() and "is closed" not in pack.period()
    assert "2026-01 unverified" in words(pack.index)
    assert "closed through" not in pack.index


def test_a_periods_name_is_neither_path_nor_markup(story, tmp_path):
    close(story, name="../<b>P1")
    assert "<b>P1" not in Pack(story, tmp_path / "out").period("../<b>P1")
    assert {path.name for path in tmp_path.glob("*.html")} == set()
