"""Measures triage against labelled failures."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from certification_pipeline.errors import InputError, did_you_mean
from certification_pipeline.policy.triage import TriagePolicy
from certification_pipeline.reasons import Category
from certification_pipeline.report.base import Record
from certification_pipeline.report.triage import CATEGORIES, Triage
from certification_pipeline.triage import agent, rules
from certification_pipeline.triage.case import Case

R = TypeVar("R", bound=Record)

BUILT_IN = Path(str(files(__package__))) / "regression"
BASELINE = "baseline.json"


class Labelled(Record):
    label: Category
    note: str = ""
    case: Case


class Tally(Record):
    asked: dict[str, int]
    """By label, the failures that came to this decider."""
    right: dict[str, int]

    @property
    def agreement(self) -> float | None:
        total = sum(self.asked.values())
        return sum(self.right.values()) / total if total else None


class Scores(Record):
    schema_version: int = 1
    failures: int
    rule: Tally
    agent: Tally
    """Empty where there was no key."""
    wrong: tuple[str, ...] = ()

    def shortfalls(self, baseline: "Scores") -> Iterator[str]:
        for name in ("rule", "agent"):
            now, then = getattr(self, name).agreement, getattr(baseline, name).agreement
            if now is not None and then is not None and now < then:
                yield f"The {name}'s agreement fell from {then:.1%} to {now:.1%}."
        if (now := sum(self.rule.right.values())) < (then := sum(baseline.rule.right.values())):
            yield f"Rules get {now} failures right, and got {then}."

    def text(self) -> str:
        def cell(tally: Tally, labels: Iterable[str]) -> str:
            pairs = [(tally.right.get(label, 0), tally.asked.get(label, 0)) for label in labels]
            right, asked = map(sum, zip(*pairs, strict=True))
            return f"{right}/{asked}" if asked else "-"

        rows = [(label, [label]) for label in CATEGORIES] + [("all", [*CATEGORIES])]
        lines = [f"{'agreement':<24}{'rules':>8}{'agent':>8}"]
        lines += [f"{n:<24}{cell(self.rule, of):>8}{cell(self.agent, of):>8}" for n, of in rows]
        left = self.failures - sum(self.rule.asked.values())
        lines += [
            "",
            *self.wrong,
            f"Rules decided {self.failures - left} of {self.failures} failures.",
        ]
        if left and not self.agent.asked:
            lines.append(f"The agent was not measured on the other {left}: set ANTHROPIC_API_KEY.")
        return "\n".join(lines)


def load(folder: Path) -> dict[str, Labelled]:
    paths = sorted(path for path in folder.glob("*.json") if path.name != BASELINE)
    if not paths:
        raise InputError(
            f"There is no labelled failure in {folder}. `certify eval --add` makes one."
        )
    return {path.stem: read(Labelled, path) for path in paths}


def read(kind: type[R], path: Path) -> R:
    try:
        return kind.model_validate_json(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValidationError, UnicodeError) as error:
        raise InputError(f"{path} is not a file that `certify eval` wrote.") from error


def score(failures: dict[str, Labelled], ask_agent: Callable[[Case], Triage] | None) -> Scores:
    """An agent that gives no answer is wrong."""
    asked: dict[str, Counter[str]] = {"rule": Counter(), "agent": Counter()}
    right: dict[str, Counter[str]] = {"rule": Counter(), "agent": Counter()}
    wrong = []
    for name, failure in failures.items():
        decider, answer = "rule", rules.decide(failure.case)
        if answer is None and ask_agent:
            decider, answer = "agent", ask_agent(failure.case)
        if answer is None:
            continue
        asked[decider][failure.label] += 1
        if answer.category == failure.label:
            right[decider][failure.label] += 1
        else:
            said = answer.category or answer.reason
            wrong.append(f"{name} is labelled {failure.label}. The {decider} said: {said}")
    by_rule, by_agent = (Tally(asked=asked[name], right=right[name]) for name in asked)
    return Scores(failures=len(failures), rule=by_rule, agent=by_agent, wrong=tuple(wrong))


def measure(folder: Path, policy: TriagePolicy) -> Scores:
    """Whoever runs `certify eval` has asked for the agent, so a key is enough."""
    ask = (lambda case: agent.consult(case, policy).triage) if agent.api_key() else None
    return score(load(folder), ask)


def baseline_of(folder: Path, named: Path | None) -> Scores | None:
    if named or (folder / BASELINE).exists():
        return read(Scores, named or folder / BASELINE)
    return None


def category_named(label: str) -> Category:
    if category := next((each for each in CATEGORIES if each == label), None):
        return category
    hint = did_you_mean(label, CATEGORIES) or f" They are {', '.join(CATEGORIES)}."
    raise InputError(f"There is no category `{label}`.{hint}")
