"""The reader's question: can this report be used?"""

from collections.abc import Iterator
from datetime import datetime

from certification_pipeline.errors import InputError, did_you_mean
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.answers import Label, Status, status_of
from certification_pipeline.ledger.selection import known_models
from certification_pipeline.ledger.state import name_of
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Exposure


class ExposureStatus(Status):
    """Its `models` are those under the policy that the exposure reads, directly or not."""

    exposure: str
    owner: str | None = None
    usable: bool
    """Whether it reads at least one such model, and each of them is certified."""
    other_parents: tuple[str, ...] = ()
    """The unique ids of what it reads directly, and no certificate covers."""

    @property
    def in_the_way(self) -> list[Label]:
        return [model for model in self.models if not model.certified]

    @property
    def answer(self) -> str:
        total, lacking = len(self.models), len(self.in_the_way)
        if not total:
            return f"{self.exposure} cannot be relied on: it reads no model under the policy."
        read = "the model" if total == 1 else f"the {total:,} models"
        read += " under the policy that it reads"
        if self.usable:
            return f"{self.exposure} can be used: {read} {'are' if total > 1 else 'is'} certified."
        which = f"{lacking:,} of {read}" if total > 1 else read
        verb = "are" if lacking > 1 else "is"
        return f"{self.exposure} cannot be used: {which} {verb} not certified."

    @property
    def uncovered(self) -> str | None:
        names = ", ".join(map(name_of, self.other_parents))
        reads = "also reads" if self.models else "reads"
        return f"It {reads} {names}, which no certificate covers." if names else None

    def lines(self) -> list[str]:
        names = ", ".join(model.name for model in self.in_the_way)
        return [self.answer, *filter(None, [names and f"In the way: {names}.", self.uncovered]), ""]


def exposure_statuses(project: Project, status: Status) -> Iterator[ExposureStatus]:
    """`status` has every model under the policy, and no other."""
    for exposure in sorted(project.exposures, key=lambda exposure: exposure.name):
        yield _status_of(exposure, project, status)


def exposure_status(
    ledger: Ledger, name: str, at: datetime | None, unseen: str | None
) -> ExposureStatus:
    """Of the past too, it goes by what the exposure reads today."""
    known = known_models(ledger)
    project, under_policy = known.project, [k for k, s in known.states.items() if s.in_scope]
    status = status_of(ledger, under_policy, at, unseen)
    for exposure in project.exposures:
        if name.removeprefix("exposure:") in (exposure.name, exposure.unique_id):
            return _status_of(exposure, project, status)
    names = sorted(exposure.name for exposure in project.exposures)
    hint = did_you_mean(name, names) or (f" It has {', '.join(names[:10])}." if names else "")
    raise InputError(" ".join([f"The branch has no exposure `{name}`.{hint}", *status.notes]))


def _status_of(exposure: Exposure, project: Project, status: Status) -> ExposureStatus:
    read = {*exposure.parents, *project.ancestors(exposure.parents)}
    models = tuple(model for model in status.models if model.subject in read)
    return ExposureStatus(
        **dict(status) | {"models": models},
        exposure=exposure.name,
        owner=exposure.owner,
        usable=bool(models) and all(model.certified for model in models),
        other_parents=tuple(sorted({*exposure.parents} - {model.subject for model in models})),
    )
