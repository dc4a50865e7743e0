"""Make a destination agree with the ledger, whatever it holds now."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from datahub.metadata.schema_classes import TagAssociationClass
from datahub.specific.dataset import DatasetPatchBuilder

from certification_pipeline.catalogs.datahub.aspects import entity_of
from certification_pipeline.catalogs.datahub.locator import Locator
from certification_pipeline.catalogs.names import folded
from certification_pipeline.errors import Inconclusive
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.standing import standing
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.policy.datahub import DataHubPolicy
from certification_pipeline.publish.assertions import (
    Assertion,
    Stamp,
    not_kept,
    shown_in,
    stamps_in,
)
from certification_pipeline.publish.delivery import Delivery
from certification_pipeline.publish.destinations import Destination
from certification_pipeline.publish.results import LABEL
from certification_pipeline.publish.updates import Mark, Update, assertions_of, update_of
from certification_pipeline.reasons import Reason

MODELS_PER_ROUND = 100
MAX_ATTEMPTS = 3


def publish_labels(
    ledger: Ledger,
    destination: Destination,
    policy: DataHubPolicy,
    subjects: Collection[str],
    take_over: bool,
) -> Delivery:
    """An outage is reported and not raised. The next call starts from the ledger again."""
    states = {subject: state for subject, state in ledger.states().items() if state.model}
    publisher = _Publisher(ledger, destination, policy, states, take_over)
    delivery = Delivery(destination.name)
    # Withdrawals go first, so that an outage halfway leaves as few false labels as it can.
    pending = sorted(states.keys() & subjects, key=lambda s: (publisher.is_labelled(s), s))
    try:
        publisher.refuse_a_second_ledger()
        while pending:
            batch = pending[:MODELS_PER_ROUND]
            delivered, refused = publisher.deliver(batch)
            del pending[:MODELS_PER_ROUND]
            for state in (states[subject] for subject in batch):
                if state.subject in delivered:
                    delivery.published.append(state.name)
                elif state.in_scope and state.subject in refused:
                    delivery.undelivered.append((state.name, _other_ledger(destination)))
                elif state.in_scope and state.schedule.last_finished:
                    delivery.undelivered.append((state.name, _unknown_dataset(destination)))
    except Inconclusive as problem:
        delivery.undelivered += [(states[subject].name, problem) for subject in pending]
    return delivery


class _Publisher:
    def __init__(
        self,
        ledger: Ledger,
        destination: Destination,
        policy: DataHubPolicy,
        states: dict[str, ModelState],
        take_over: bool,
    ) -> None:
        self._ledger = ledger
        self._ledger_id = ledger.id
        self._destination = destination
        self._policy = policy
        self._tag = f"urn:li:tag:{policy.tag}"
        self._states = states
        self._take_over = take_over
        self._locators: dict[str, Locator] = {}
        self._model_of_table = {_table(s): s.subject for s in states.values() if s.in_scope}
        deliveries = [each for s in states.values() for each in s.delivery.published.values()]
        self._ever_published = {Mark.of(each).dataset for each in deliveries}
        self._is_first = destination.name not in {each.destination for each in deliveries}

    def is_labelled(self, subject: str) -> bool:
        return standing(self._states[subject], self._ledger.now()).certified

    def refuse_a_second_ledger(self) -> None:
        """Else a stray clone's ledger would get hold of each new model before the team's does."""
        in_scope = list(self._model_of_table.values())
        if self._is_first and self._of_other_ledgers(self._locate(in_scope)):
            raise _other_ledger(self._destination)

    def deliver(self, subjects: Sequence[str]) -> tuple[set[str], set[str]]:
        """Returns the models that were delivered, and those that are another ledger's."""
        datasets = self._locate(subjects)
        refused = self._of_other_ledgers(datasets)
        subjects = [subject for subject in subjects if subject not in refused]
        for _ in range(MAX_ATTEMPTS):
            labels = {subject: self.is_labelled(subject) for subject in subjects}
            self._write(labels, datasets)
            # Meanwhile another process may have published a newer label, which we just undid.
            self._states |= {subject: self._ledger.state(subject) for subject in subjects}
            if not (subjects := [s for s in subjects if self.is_labelled(s) != labels[s]]):
                return datasets.keys() - refused, refused
        raise Inconclusive(
            Reason.PUBLISH_OVERTAKEN, "The label kept changing while it was published."
        )

    def _of_other_ledgers(self, datasets: Mapping[str, list[str]]) -> set[str]:
        """The models whose table has another ledger's label. One that it has retired is free."""
        subject_of = {Assertion(urn, LABEL): s for s, urns in datasets.items() for urn in urns}
        foreign = [
            label
            for label, stamp in stamps_in(self._destination, subject_of).items()
            if not self._wrote(label.dataset, stamp)
        ]
        shown = shown_in(self._destination, foreign)
        return {
            subject_of[label]
            for label in foreign
            if not self._states[subject_of[label]].in_scope
            or (shown.get(label) and not self._take_over)
        }

    def _wrote(self, dataset: str, stamp: Stamp) -> bool:
        if stamp.ledger:
            return stamp.ledger == self._ledger_id
        return dataset in self._ever_published

    def _locate(self, subjects: Sequence[str]) -> dict[str, list[str]]:
        """Only URNs that exist: writing to any other would create it."""
        names: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
        for state in (self._states[subject] for subject in subjects):
            taken_over = not state.in_scope and _table(state) in self._model_of_table
            if (model := state.model) and model.platform and model.relation and not taken_over:
                names[model.platform][state.subject] = tuple(model.relation.split("."))
        datasets: dict[str, list[str]] = {}
        for platform, of_platform in names.items():
            found = self._locator(platform).locate(set(of_platform.values()))
            datasets |= {s: list(found[name]) for s, name in of_platform.items() if name in found}
        return datasets

    def _locator(self, platform: str) -> Locator:
        if platform not in self._locators:
            self._locators[platform] = Locator(
                self._destination.store, platform, self._policy, shards=False
            )
        return self._locators[platform]

    def _write(self, labels: Mapping[str, bool], datasets: Mapping[str, list[str]]) -> None:
        left = {subject: self._left_behind(subject, datasets.get(subject)) for subject in labels}
        located = {subject: datasets[subject] for subject in labels if subject in datasets}
        tags = {urn: False for urns in left.values() for urn in urns}
        for subject, urns in located.items():
            tags |= {urns[0]: True} if labels[subject] else dict.fromkeys(urns, False)
        self._set_tag(self._tag, {urn: False for urn, wanted in tags.items() if not wanted})
        for tag, urns in self._renamed_tags(left, located).items():
            self._set_tag(tag, dict.fromkeys(urns, False))

        old = [urn for urns in left.values() for urn in urns]
        homes = [*old, *(urn for urns in located.values() for urn in urns)]
        shown = shown_in(self._destination, (a for urn in homes for a in assertions_of(urn)))
        label_of = {subject: Assertion(urns[0], LABEL) for subject, urns in located.items()}
        stamps = stamps_in(self._destination, label_of.values())
        updates = {
            subject: self._update(subject, label.dataset, stamps.get(label), shown)
            for subject, label in label_of.items()
        }
        retired = [*old, *(urn for urns in located.values() for urn in urns[1:])]
        changes = {a: False for urn in retired for a in assertions_of(urn) if shown.get(a)}
        changes |= {a: wanted for each in updates.values() for a, wanted in each.shown.items()}
        sent = {subject: update for subject, update in updates.items() if update.proposals}
        proposals = [proposal for update in sent.values() for proposal in update.proposals]
        # Status goes last: an assertion that has one has its whole history too.
        self._destination.write([*proposals, *(a.show(wanted) for a, wanted in changes.items())])
        kept = stamps_in(self._destination, (label_of[subject] for subject in sent))
        is_kept = all(sent[s].stamp.is_covered_by(kept.get(label_of[s])) for s in sent)
        if not is_kept or shown_in(self._destination, changes) != changes:
            raise not_kept(self._destination)

        self._set_tag(self._tag, {urn: True for urn, wanted in tags.items() if wanted})
        for subject, update in sent.items():
            name, through = self._destination.name, update.stamp.position
            self._ledger.record_published(subject, name, through, str(update.mark))

    def _update(
        self, subject: str, dataset: str, stamp: Stamp | None, shown: Mapping[Assertion, bool]
    ) -> Update:
        state = self._states[subject]
        return update_of(
            state,
            [entry for entry in self._ledger.entries(subject) if entry.position <= state.position],
            self._ledger.now(),
            ledger_id=self._ledger_id,
            dataset=dataset,
            tag=self._tag,
            last=state.delivery.published.get(self._destination.name),
            stamp=stamp,
            shown=shown,
        )

    def _left_behind(self, subject: str, urns: list[str] | None) -> list[str]:
        """The dataset of the last delivery, if the model has moved and no other has moved in."""
        state = self._states[subject]
        old = Mark.of(state.delivery.published.get(self._destination.name)).dataset
        if not old or old in (urns or ()) or not state.model or not state.model.platform:
            return []
        table = folded(self._locator(state.model.platform).name_of(old))
        return [old] if self._model_of_table.get(table, subject) == subject else []

    def _renamed_tags(self, *datasets: Mapping[str, list[str]]) -> dict[str, list[str]]:
        """Each tag that was the label at a model's last delivery, and where it may still be."""
        renamed: dict[str, list[str]] = defaultdict(list)
        for subject, urns in (item for of_subject in datasets for item in of_subject.items()):
            tag = Mark.of(self._states[subject].delivery.published.get(self._destination.name)).tag
            if tag not in ("", self._tag):
                renamed[tag] += urns
        return renamed

    def _set_tag(self, tag: str, wanted: Mapping[str, bool]) -> None:
        """Patches, because writing the whole aspect would erase other people's tags."""
        if not (wrong := self._wrongly_tagged(tag, wanted)):
            return
        patches = [
            DatasetPatchBuilder(urn).add_tag(TagAssociationClass(tag))
            if wanted[urn]
            else DatasetPatchBuilder(urn).remove_tag(tag)
            for urn in wrong
        ]
        self._destination.write([proposal for patch in patches for proposal in patch.build()])
        if self._wrongly_tagged(tag, {urn: wanted[urn] for urn in wrong}):
            raise not_kept(self._destination)

    def _wrongly_tagged(self, tag: str, wanted: Mapping[str, bool]) -> list[str]:
        found = self._destination.store.aspects("dataset", sorted(wanted), ["globalTags"])
        tagged = {urn for urn, tags in found.items() if tag in entity_of(tags).label_urns}
        return [urn for urn in wanted if wanted[urn] != (urn in tagged)]


def _table(state: ModelState) -> str:
    return ((state.model and state.model.relation) or "").lower()


def _other_ledger(destination: Destination) -> Inconclusive:
    reason = f"Another ledger has published labels for this project's tables to {destination.name}."
    advice = Reason.PUBLISH_OTHER_LEDGER.advice.what_to_do
    return Inconclusive(Reason.PUBLISH_OTHER_LEDGER, f"{reason} {advice}")


def _unknown_dataset(destination: Destination) -> Inconclusive:
    source = destination.store.info.source
    return Inconclusive(Reason.PUBLISH_UNKNOWN_DATASET, f"{source} does not have its table yet.")
