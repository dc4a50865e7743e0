"""Tickets and `Traces:` trailers in commit messages."""

import random

import pytest

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.traceability import tickets
from certification_pipeline.gates.traceability.tickets import citations, tickets_in, traced_ids
from certification_pipeline.policy.traceability import TraceabilityPolicy
from certification_pipeline.project.history import Commit

DEFAULT = TraceabilityPolicy()
SHA = "9f2c41ab" * 5


def test_a_ticket_is_a_whole_word_and_no_standard():
    cases = {
        "FIN-12: fees": ("FIN-12",),
        "Merge feature/FIN-12-fees (OPS-3)": ("FIN-12", "OPS-3"),
        "Read UTF-8, hash with SHA-256": (),
        "xFIN-12 FIN-12x TOOLONGKEY-1 fin-12": (),
        "caf\udce9 FIN-1": ("FIN-1",),
    }
    assert tickets_in(list(cases), DEFAULT) == list(cases.values())
    assert tickets_in(["Fees (#12)"], TraceabilityPolicy(ticket_pattern=r"#\d+")) == [("#12",)]


def test_a_pattern_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr(tickets, "MATCH_SECONDS", 0.3)
    with pytest.raises(Inconclusive, match="repeat within a repeat"):
        tickets_in(["a" * 80], TraceabilityPolicy(ticket_pattern=r"(\w+)+-\d"))


@pytest.mark.parametrize(
    ("message", "ids"),
    [
        (f"FIN-1\r\n\r\nTraces: {SHA}\r\n", [SHA]),
        ("  traces: 9F2C41A, 1234567\n* more", ["9f2c41a", "1234567"]),
        ("Traces: 9f2c41", []),
        ("Traces: 9f2c41ax", []),
        ("It leaves no Traces: 9f2c41a", []),
        ("Traces:\n9f2c41a", []),
    ],
)
def test_trailers(message, ids):
    assert traced_ids(message) == ids


def test_an_id_that_fits_two_commits_links_neither():
    twin = SHA[:8] + "0" * 32
    commits = [
        Commit("1" * 40, [SHA], "", f"FIN-1\n\nTraces: {SHA[:8]}", 0, []),
        Commit(SHA, [twin], "", "", 0, []),
        Commit(twin, [], "", "", 0, []),
    ]
    assert citations(commits, DEFAULT, None).keys() == {"1" * 40}


def test_whatever_surrounds_a_trailer_only_the_named_commit_is_linked():
    draw = random.Random(8)
    noise = ["Traces", "Traces:", " ", "\t", ",", "\n", "\r", "\udcff", "\u2028", "é", "ab", "9f2c"]
    commits, linked = [], set()
    for _ in range(500):
        linker, target = (f"{draw.getrandbits(160):040x}" for _ in range(2))
        before, after = ("".join(draw.choices(noise, k=draw.randrange(20))) for _ in range(2))
        ticket, typed = draw.choice(["FIN-1", "none"]), target[: draw.randrange(4, 41)]
        message = f"{ticket} {before}\nTraces: {typed}\n{after}"
        commits += [Commit(linker, [], "", message, 0, []), Commit(target, [], "", after, 0, [])]
        if ticket == "FIN-1":
            linked |= {linker, target} if len(typed) >= 7 else {linker}
    assert citations(commits, DEFAULT, None).keys() == linked


def test_megabytes_of_near_trailers_are_read():
    for unit in (" ", "\n", "Traces: ", "Traces:" + " ," * 500 + "\n", "a" * 65 + " "):
        assert traced_ids("Traces:" + unit * (2_000_000 // len(unit))) == []
