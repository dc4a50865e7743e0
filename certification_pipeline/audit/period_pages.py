"""What each closed period's page says, and the files that its signatures are checked with."""

import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC

from certification_pipeline.audit.run_pages import page_name
from certification_pipeline.ledger.chain import PROJECT
from certification_pipeline.ledger.closes import SignedClose
from certification_pipeline.ledger.period_answers import model_period
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.report.periods import (
    NAMESPACE,
    ModelClose,
    Period,
    PeriodAnswer,
    Signature,
    answer_for,
)


@dataclass(frozen=True)
class CloseSection:
    signed: SignedClose
    models: list[ModelClose]
    """Those that the export is about."""
    standing: set[str]
    """Those of them that have been neither reopened nor closed again."""

    @property
    def record_file(self) -> str:
        return f"closes/{self.signed.id[:12]}.json"

    @property
    def signatures(self) -> dict[str, Signature]:
        by_role = {"preparer": self.signed.prepared, "approver": self.signed.approved}
        return {role: signature for role, signature in by_role.items() if signature}

    @property
    def sql(self) -> dict[str, str]:
        built, sql = (node for model in self.models for node in model.built), self.signed.record.sql
        return {node: sql[node] for node in built if node in sql}

    def files(self) -> Iterator[tuple[str, str]]:
        yield self.record_file, self.signed.text
        for role, signature in self.signatures.items():
            yield self._file(role, "sig"), signature.armored
            yield self._file(role, "allowed_signers"), signature.signers

    def command(self, role: str) -> str:
        signature = self.signatures[role]
        words = ["ssh-keygen", "-Y", "verify", "-n", NAMESPACE, "-I", signature.by]
        words += ["-f", self._file(role, "allowed_signers"), "-s", self._file(role, "sig")]
        if "valid-" in signature.signers.lower():  # a key may have run out since it signed
            words.append(f"-Overify-time={signature.at.astimezone(UTC):%Y%m%d%H%M%SZ}")
        return f"{shlex.join(words)} < {self.record_file}"

    def _file(self, role: str, kind: str) -> str:
        return f"closes/{self.signed.id[:12]}.{role}.{kind}"


@dataclass(frozen=True)
class PeriodPage:
    period: Period
    answer: PeriodAnswer | None
    """As `certify periods` gives it. None if a chain that it comes from failed verification."""
    closes: list[CloseSection]
    """Newest first."""

    @property
    def file_name(self) -> str:
        return page_name(f"period-{self.period.name}", self.period.name)


def period_pages(
    states: Mapping[str, ModelState], closes: Mapping[str, SignedClose], damaged: Collection[str]
) -> Iterator[PeriodPage]:
    """Oldest first. `states` has the models of the export, under their former names too."""
    held = [(state, closed) for state in states.values() for closed in state.periods]
    standing = {(closed.close, closed.subject) for _, closed in held if not closed.reopening}
    sections = [
        CloseSection(signed, models, {subject for each, subject in standing if each == id_})
        for id_, signed in reversed(list(closes.items()))
        if (models := [model for model in signed.record.models if model.subject in states])
    ]
    periods = {*(closed.period for _, closed in held), *(e.signed.record.period for e in sections)}
    for period in sorted(periods, key=lambda period: (period.first, period.last, period.name)):
        its_closes = [each for each in sections if each.signed.record.period == period]
        holders = [(state, closed) for state, closed in held if closed.period == period]
        chains = {PROJECT, *(state.subject for state, _ in holders)}
        chains |= {model.subject for each in its_closes for model in each.models}
        is_whole = holders and all(closed.close in closes for _, closed in holders)
        answer = None
        if is_whole and chains.isdisjoint(damaged):
            answer = answer_for(period, [model_period(*holder, closes) for holder in holders])
        yield PeriodPage(period, answer, its_closes)
