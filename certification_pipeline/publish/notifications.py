"""Tell owners, once, when a label goes or returns, runs stay inconclusive or a period moves."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from certification_pipeline.errors import Inconclusive
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.chain import digest
from certification_pipeline.ledger.events import Outcome
from certification_pipeline.ledger.standing import standing
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.publish.delivery import Delivery
from certification_pipeline.publish.webhook import plain, post

STAYS_INCONCLUSIVE = 3
"""How many inconclusive runs in a row are worth a message."""
MODELS_PER_MESSAGE = 10
_WAIT_FOR_TRIAGE = timedelta(minutes=20)


@dataclass(frozen=True)
class News:
    state: ModelState
    mark: str
    """What the owner will then have heard: of the label, of inconclusive runs and of periods."""
    headline: str
    reason: str
    run: Outcome | None = None
    periods: tuple[str, ...] = ()


def news_of(state: ModelState, now: datetime) -> News | None:
    """A period is news of its own, since the label may have gone already for another reason."""
    heard, _, heard_periods = (state.delivery.notified or "").partition("\n")
    moved = tuple(str(each) for each in state.periods if each.state in ("changed", "reopened"))
    periods = digest("\n".join(moved))[:16] if moved else ""
    news = _news_of_the_label(state, now, heard)
    if periods != heard_periods:
        headline = f"has {'a' if moved else 'no'} period that is changed or reopened"
        news = replace(news or News(state, heard, headline, ""), periods=moved)
    return news and replace(news, mark=f"{news.mark}\n{periods}" if periods else news.mark)


def _news_of_the_label(state: ModelState, now: datetime, mark: str) -> News | None:
    current = standing(state, now)
    heard, _, heard_spell = mark.partition(" ")
    label = "lost" if state.label.last_certified else "none"
    if current.code in ("certified", "failed"):
        label = current.code

    def news(headline: str, reason: str, run: Outcome | None, spell: str = heard_spell) -> News:
        return News(state, f"{label} {spell}", headline, reason, run)

    spell, last = _inconclusive_spell(state), state.schedule.last_finished
    if label == "certified" and heard not in ("", "certified"):
        return news("is certified", current.reason, state.label.deciding)
    if label != "certified" and state.label.last_certified and heard in ("", "certified"):
        run = last if current.code == "inconclusive" else state.label.deciding
        return news("lost its label", current.reason, run, spell or heard_spell)
    if label == "failed" and heard == "lost":  # after a lapse, the verdict is news of its own
        return news("failed certification", current.reason, state.label.deciding)
    if spell and spell != heard_spell and last:
        kept = ", and keeps its label meanwhile" if current.certified else ""
        label = "failed" if heard == "failed" else label
        headline = f"could not be checked in {state.schedule.inconclusive_runs} runs{kept}"
        return news(headline, last.reason or "", last, spell)
    return None


def awaits_triage(state: ModelState, now: datetime) -> bool:
    is_stuck = state.schedule.inconclusive_runs >= STAYS_INCONCLUSIVE
    pending = [run for run in state.untriaged if run.verdict == "failed" or is_stuck]
    return any(now - run.finished_at < _WAIT_FOR_TRIAGE for run in pending)


def _inconclusive_spell(state: ModelState) -> str | None:
    """A name for the present series of inconclusive runs, if it is long enough to tell of."""
    if not state.in_scope or state.schedule.inconclusive_runs < STAYS_INCONCLUSIVE:
        return None
    before = (state.label.deciding, state.label.code)
    return f"inconclusive-after-{max(each.position for each in before if each)}"


def notify_owners(ledger: Ledger, url: str, subjects: Collection[str], delivery: Delivery) -> None:
    """A message is recorded only once it is delivered, so an undelivered one is tried again."""
    states = ledger.states()
    by_owner = defaultdict(list)
    for state in (states[subject] for subject in sorted(subjects)):
        if state.model and not state.renamed_to and (news := news_of(state, ledger.now())):
            by_owner[state.model.owner or "unowned"].append(news)
    messages = [
        (owner, items[start : start + MODELS_PER_MESSAGE])
        for owner, items in by_owner.items()
        for start in range(0, len(items), MODELS_PER_MESSAGE)
    ]
    for number, (owner, items) in enumerate(messages):
        try:
            post(url, "\n\n".join([f"For {plain(owner)}", *(_text(ledger, n) for n in items)]))
        except Inconclusive as problem:
            delivery.undelivered += [
                (n.state.name, problem) for _, m in messages[number:] for n in m
            ]
            return
        for news in items:
            ledger.record_notified(news.state.subject, news.mark)
            delivery.notified.append(news.state.name)


def _text(ledger: Ledger, news: News) -> str:
    state = news.state
    lines = [f"{state.name} {news.headline}.", news.reason, *news.periods]
    run = ledger.run(news.run.run_id) if news.run else None
    if run and run.result and (triage := run.result.triage) and triage.summary:
        lines.append(f"Triage: {triage.summary}")
    linked = news.run or state.schedule.last_finished
    lines.append((linked and linked.link) or f"See: certify history {state.name}")
    return "\n".join(map(plain, filter(None, lines)))
