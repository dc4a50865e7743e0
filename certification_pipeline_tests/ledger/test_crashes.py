"""Eight processes share a new ledger, and half of them are killed as they write."""

import hashlib
import json
import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from certification_pipeline.ledger import Ledger, chain, stored
from certification_pipeline_tests.ledger.story import Story, uid

RUNS = 12
FORKS = multiprocessing.get_context("forkserver")  # so that the imports are paid for once
FORKS.set_forkserver_preload([__name__, "certification_pipeline.ledger.migrations", "psycopg"])


def write_runs(url, name, runs, stall_at, pipe):
    def stall(*_):
        pipe.send("stalled")
        time.sleep(120)

    Ledger(url).close()  # so they also race to create it
    story = Story(url)
    for number in range(runs):
        run = story.start(("fct_fees", "rpt_fees")[number % 2], run_id=f"{name}-{number}")
        if number == stall_at:
            chain.save = stall  # inside a transaction, between an event and its chain's new end
        story.finish(run)
        pipe.send(run["run_id"])


def writer(url, name, runs, stall_at=None):
    ours, theirs = FORKS.Pipe(duplex=False)
    process = FORKS.Process(target=write_runs, args=(url, name, runs, stall_at, theirs))
    with theirs:
        process.start()
    return process, ours


def acknowledged(writer, kill_at):
    """The runs that the writer said were recorded. It is killed on saying `kill_at`."""
    (process, pipe), said = writer, []
    with pipe, suppress(EOFError):
        while True:
            said.append(pipe.recv())
            if said[-1] == kill_at:
                os.kill(process.pid, signal.SIGKILL)
    process.join()
    assert process.exitcode == (-signal.SIGKILL if kill_at else 0)
    return set(said) - {"stalled"}


def assert_chain_holds(ledger, subject):
    kept, previous = stored.stored_chain(ledger, subject), None
    for position, row in enumerate(kept.rows, start=1):
        assert (row.position, json.loads(row.body)["previous"]) == (position, previous)
        previous = hashlib.sha256(row.body.encode()).hexdigest()
        assert row.hash == previous
    assert kept.tip.hash == previous
    assert ledger.state(subject) == ledger.state_at(subject, ledger.now())


def test_no_acknowledged_event_is_lost_and_every_chain_verifies(url):
    writers = {writer(url, f"lives{n}", RUNS): None for n in range(4)}
    writers |= {writer(url, f"stalls{n}", RUNS, stall_at=n): "stalled" for n in (2, 5)}
    writers |= {writer(url, f"dies{n}", 10_000): f"dies{n}-{n}" for n in (1, 4)}
    with ThreadPoolExecutor(len(writers)) as pool:
        said = set().union(*pool.map(acknowledged, writers, writers.values()))

    with Ledger(url, create=False) as ledger:
        subjects = [uid("fct_fees"), uid("rpt_fees")]
        verdicts = {run.start.run_id: run.verdict for s in subjects for run in ledger.runs(s)}
        assert len(said) >= 4 * RUNS + 2 + 5 + 2 + 5
        assert {verdicts[run_id] for run_id in said} == {"certified"}
        assert verdicts["stalls2-2"] == verdicts["stalls5-5"] == "unfinished"
        for subject in subjects:
            assert_chain_holds(ledger, subject)
