"""`certify audit` and `status --at`, on a ledger that is then tampered with."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from certification_pipeline.report import Finding, GateResult
from certification_pipeline_tests.audit.manual import TEXT, says
from certification_pipeline_tests.audit.pack import rows
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.ledger.story import Story, uid

FEES = uid("fct_fees")
OF_FEES = f"subject = '{FEES}'"


def tell(path, second_verdict="certified"):
    """Certified on 2 March, changed on the 12th, run on the 14th, held from the 20th to 22nd."""
    story = Story(f"sqlite:///{path}")
    story.head(fct_fees="v1:a", rpt_fees="v1:r")
    story.run()
    story.wait(days=10)
    story.head(fct_fees="v1:b", rpt_fees="v1:r")
    story.wait(days=2)
    story.run(verdict=second_verdict)
    story.wait(days=6)
    story.ledger.hold(FEES, "controller@example.com", "Rates are disputed.")
    story.wait(days=2)
    story.ledger.release(FEES, "controller@example.com", "Settled.")
    return story


@pytest.fixture
def story(tmp_path):
    story = tell(tmp_path / "ledger.db")
    with story.ledger:
        yield story


def audit(story, *arguments):
    return invoke("audit", "--ledger", story.url, *arguments)


def tamper(story, script):
    with closing(sqlite3.connect(story.url.removeprefix("sqlite:///"))) as database:
        database.executescript(script)


def problems(done):
    assert done.exit_code == 1
    found = json.loads(done.stdout)["problems"]
    return [(p["code"], p["position"]) for p in found if p["subject"] == FEES]


@says("Between a commit that ended a label")
def test_the_timeline_shows_each_stretch(story, tmp_path):
    assert audit(story, "--to", "2026-04-30", "--output", tmp_path / "out").exit_code == 0
    stretches = [r for r in rows(tmp_path / "out/timeline.csv") if r["model"] == FEES]
    assert [(r["from_utc"][5:10], r["reason_code"]) for r in stretches] == [
        ("03-02", "not_in_scope"),
        ("03-02", "never_certified"),
        ("03-02", "certified"),
        ("03-12", "unknown"),
        ("03-12", "code_changed"),
        ("03-14", "certified"),
        ("03-20", "held"),
        ("03-22", "certified"),
        ("04-13", "expired"),
    ]
    assert [r["until_utc"] for r in stretches[:-1]] == [r["from_utc"] for r in stretches[1:]]


@says("Days are whole and in UTC")
def test_the_dates_include_the_earlier_run_that_their_label_rests_on(story, tmp_path):
    audit(story, "--from", "2026-03-05", "--to", "2026-03-06", "--output", tmp_path / "out")
    assert [r["started_utc"][:10] for r in rows(tmp_path / "out/runs.csv")] == ["2026-03-02"]
    whole = rows(tmp_path / "out/timeline.csv")[0]
    assert (whole["from_utc"], whole["until_utc"]) == ("2026-03-05 00:00:00", "2026-03-07 00:00:00")


def test_every_link_leads_to_a_file_of_the_export(story, tmp_path):
    story.start()
    audit(story, "--output", tmp_path / "out")
    pages = list((tmp_path / "out").rglob("*.html"))
    assert len(pages) == 4
    assert sum("Unfinished." in page.read_text() for page in pages) == 1
    for page in pages:
        links = re.findall(r'href="([^#"]+)"', page.read_text())
        assert links and all((page.parent / link).is_file() for link in links)


@says("`events.jsonl` |", "`heads.json` |", "events form a chain", "without this tool, run this")
@pytest.mark.parametrize("models", [(), ("fct_fees",)])
def test_the_manuals_script_verifies_the_raw_events(story, tmp_path, models):
    def exit_code():
        script = re.search("(?s)```python(.*?)```", TEXT)[1]
        return subprocess.run([sys.executable, "-c", script], cwd=tmp_path / "out").returncode

    audit(story, *models, "--output", tmp_path / "out")
    assert exit_code() == 0
    events = tmp_path / "out/events.jsonl"
    events.write_text(events.read_text().replace("Settled.", "Fine."))
    assert exit_code() == 1


@says("A cell that could act as a formula")
@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", "<script>x</script>"])
def test_users_text_is_neither_formula_nor_markup(story, tmp_path, text):
    gate = GateResult.judge("static", [Finding(rule="owner", severity="error", message=text)])
    story.run(verdict="failed", gates=[gate], started_by=text)
    story.ledger.hold(FEES, text, text)
    audit(story, "--output", tmp_path / "out")
    runs = rows(tmp_path / "out/runs.csv")
    assert runs[-1]["started_by"].lstrip("'") == text.strip()
    assert not [cell for row in runs for cell in row.values() if cell.startswith((*"=+-@\t",))]
    assert not [page for page in tmp_path.rglob("*.html") if "<script" in page.read_text()]


@says(
    "A fault is named with", "In an export, that model", "`edited`, `removed`", "record is intact"
)
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            "UPDATE certify_events SET body = replace(body, 'ci@', 'me@') WHERE {} = 2",
            [("edited", 2)],
        ),
        ("UPDATE certify_events SET body = 'junk' WHERE {} = 3", [("edited", 3)]),
        (
            "UPDATE certify_events SET body = replace(body, '\"gates\":[', '\"gates\":[7,')"
            " WHERE {} = 3",
            [("edited", 3)],
        ),
        (
            "UPDATE certify_events SET body = replace(body, 'Z\"', '\"') WHERE {0} = 3",
            [("edited", 3)],
        ),
        ("UPDATE certify_events SET at = '2026-01-01 00:00:00' WHERE {} = 3", [("edited", 3)]),
        ("UPDATE certify_events SET position = 'three' WHERE {} = 3", [("edited", 3)]),
        ("UPDATE certify_events SET position = 3.5 WHERE {} = 3", [("edited", 3)]),
        ("UPDATE certify_events SET body = CAST(x'ff' AS TEXT) WHERE {} = 3", [("edited", 3)]),
        ("UPDATE certify_events SET hash = x'ff', kind = x'fe' WHERE {} = 8", [("edited", 8)]),
        ("DELETE FROM certify_events WHERE {} = 1", [("removed", 1)]),
        ("DELETE FROM certify_events WHERE {} = 2", [("removed", 2)]),
        ("DELETE FROM certify_events WHERE {} = 8", [("removed", 8)]),
        (
            "UPDATE certify_events SET position = 99 WHERE {0} = 7;"
            "UPDATE certify_events SET position = 7 WHERE {0} = 8;"
            "UPDATE certify_events SET position = 8 WHERE {0} = 99",
            [("reordered", 7), ("reordered", 8)],
        ),
        (
            "DELETE FROM certify_events WHERE {0} > 0; DELETE FROM certify_chains WHERE {0} > 0",
            [("removed", None)],
        ),
    ],
)
def test_tampering_is_named_and_still_exported(story, tmp_path, script, expected):
    tamper(story, script.format(f"{OF_FEES} AND position"))
    assert problems(audit(story, "--format", "json", "--output", tmp_path / "out")) == expected
    assert "NOT intact" in (tmp_path / "out/index.html").read_text()
    for page in (tmp_path / "out/runs").iterdir():
        assert "Do not rely on this page" in page.read_text()
    labels = {(r["model"], r["certified"]) for r in rows(tmp_path / "out/timeline.csv")}
    assert labels == {(FEES, "unverified"), (uid("rpt_fees"), "no")}
    assert {run["verdict"] for run in rows(tmp_path / "out/runs.csv")} <= {"unverified"}
    for page in (tmp_path / "out").rglob("*.html"):
        assert not re.search('class="(banner )?certified', page.read_text())


@says("The whole record is verified", "`status` does not verify the record")
def test_an_old_edit_escapes_status_and_no_audit(story, tmp_path):
    tamper(story, f"UPDATE certify_events SET at = '2026-01-01' WHERE {OF_FEES} AND position = 2")
    assert invoke("status", "--at", "2026-03-11", "--ledger", story.url).exit_code == 0
    tamper(story, f"UPDATE certify_events SET body = 'junk' WHERE {OF_FEES} AND position = 8")
    narrow = ("rpt_fees", "--from", "2026-06-01", "--output", tmp_path / "out", "--format", "json")
    assert problems(audit(story, *narrow)) == [("edited", 2), ("edited", 8)]


@says("`cut_short`, `rebuilt`", "Only `--against` can show", "Whoever can write to the database")
def test_a_chain_cut_short_shows_only_against_an_earlier_export(story, tmp_path):
    audit(story, "--output", tmp_path / "march")
    tamper(
        story,
        f"DELETE FROM certify_events WHERE {OF_FEES} AND position > 6;"
        f"DELETE FROM certify_chains WHERE {OF_FEES}",
    )
    assert audit(story, "--rebuild").exit_code == 0
    done = audit(story, "--against", tmp_path / "march", "--format", "json")
    assert problems(done) == [("cut_short", 7)]


@says("That it was never rewritten", "The hashes use no key", "an export is replaced only by")
def test_a_rebuilt_chain_shows_only_against_an_earlier_export(story, tmp_path):
    forged = tell(tmp_path / "forged.db", second_verdict="failed")
    forged.ledger.close()
    audit(story, "--output", tmp_path / "march")
    kept = (tmp_path / "march/heads.json").read_text()
    assert audit(forged).exit_code == 0
    done = audit(forged, "--against", tmp_path / "march/heads.json", "--format", "json")
    assert problems(done) == [("rebuilt", 8)]
    assert audit(forged, "--output", tmp_path / "march").exit_code == 1
    assert (tmp_path / "march/heads.json").read_text() == kept


@says("**Keep `heads.json`", "An earlier export exposes that only")
def test_a_chain_that_grew_continues_the_export(story, tmp_path):
    audit(story, "--output", tmp_path / "march")
    story.run()
    done = audit(story, "--against", tmp_path / "march")
    assert done.exit_code == 0 and "continue the export" in done.stdout


@says("`state_differs`", "restores it from them")
def test_a_forged_stored_state_is_found_and_restored(story):
    tamper(story, "UPDATE certify_chains SET state = replace(state, '04-13', '12-31')")
    assert problems(audit(story, "--format", "json")) == [("state_differs", None)]
    assert audit(story, "--rebuild").exit_code == 0


def test_a_damaged_head_is_named_and_still_exported(story, tmp_path):
    tamper(story, "UPDATE certify_head SET fingerprints = 'junk'")
    done = audit(story, "--output", tmp_path / "out")
    assert done.exit_code == 1 and "state_differs  project" in done.stdout
    assert "NOT intact" in (tmp_path / "out/index.html").read_text()


@says("The answer comes from the events")
@pytest.mark.parametrize(
    ("time", "code"),
    [
        ("2026-03-01", "not_in_scope"),
        ("2026-03-11", "certified"),
        ("2026-03-12T09:30+01:00", "certified"),
        ("2026-03-12 09:30 UTC", "code_changed"),
        ("2026-03-21", "held"),
        ("2026-03-31", "certified"),
        ("2026-04-13", "expired"),
    ],
)
def test_status_at_a_time(story, time, code):
    done = invoke("status", "fct_fees", "--at", time, "--ledger", story.url, "--format", "json")
    (label,) = json.loads(done.stdout)["models"]
    assert (label["reason_code"], label["certified"]) == (code, code == "certified")


@pytest.mark.parametrize("models", [(), ("fct_fees",)])
def test_status_before_the_record_begins_says_so(story, models):
    said = invoke("status", *models, "--at", "2026-03-01", "--ledger", story.url).stdout
    assert "record begins at 2026-03-02 09:00 UTC" in said and "ephemeral" not in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("audit", "--from", "2026-04-01", "--to", "2026-03-01"), "is after --to"),
        (("audit", "--against", "nowhere"), "Cannot read the earlier export"),
        (("audit", "fct_fes"), "fct_fees"),
        (("status", "--at", "the close"), "is not a time"),
    ],
)
def test_bad_input(story, arguments, message):
    done = invoke(*arguments, "--ledger", story.url)
    assert done.exit_code == 2 and message in done.stderr
