import re

from certification_pipeline_tests.close.books import FEES_SQL, MONTH, NEXT
from certification_pipeline_tests.fakes.github import GitHub
from certification_pipeline_tests.pull_request.runner import Runner
from certification_pipeline_tests.shop import edit
from certification_pipeline_tests.support import commit

AMOUNT = r"\d\.\d\d+ → \d"


def test_a_pull_request_that_restates_a_month_fails_until_it_is_reopened(closed, tmp_path):
    with GitHub() as github:
        runner = Runner(closed.folder, tmp_path, github)
        commit(closed.folder, "FIN-5", edit(closed.folder, FEES_SQL, "amount *", "2 * amount *"))

        done = runner.command("--sandbox", private=True)

        assert done.exit_code == 1 and "::error title=restatement" in done.stdout
        assert re.match(rf"\*\*fee_usd in [\d-]+: [\d,]*{AMOUNT}", runner.summary)
        assert f"It restates {MONTH}, which is closed." in runner.summary
        assert f"{MONTH} (closed)" in runner.summary and f"{NEXT} (closed)" not in runner.summary

        closed.answer("reopen", MONTH, "--reason", "A new rate")
        done = runner.command("--sandbox", "--fail-under=0.9")

    errors = re.findall("^::error title=([^,:]+)", done.stdout, re.MULTILINE)
    assert (done.exit_code, errors) == (1, ["The tests miss too much"])
    assert f"::notice title=A missed mutant,file={FEES_SQL},line=1::" in done.stdout
    assert runner.summary.startswith("**fct_fees differs: fee_usd changes.**")
    assert f"{FEES_SQL}:1" in runner.summary and "closed" not in runner.summary
    assert not re.search(rf"{AMOUNT}|fee_usd by|gives \d", runner.summary + done.stdout)
