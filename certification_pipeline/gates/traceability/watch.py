"""Each model's inputs: those that it has now, and those that it had, as history shows them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from certification_pipeline.project.fingerprint.inputs import Inputs
from certification_pipeline.project.fingerprint.parts import Key, Part
from certification_pipeline.project.nodes import Model


class Watch:
    """Walking from new to old, a macro that was dropped is watched only from that commit back."""

    def __init__(self, inputs: Inputs, models: Sequence[Model]) -> None:
        self._inputs = inputs
        self._known: defaultdict[str, set[Key]] = defaultdict(set)
        self._watchers: defaultdict[Key, list[Model]] = defaultdict(list)
        for model in models:
            self._add(model, inputs.of(model))

    def models_using(self, key: Key) -> Sequence[Model]:
        return self._watchers.get(key, ())

    def learn(self, parts: Iterable[Part]) -> None:
        for key, _, uses in parts:
            if new := uses - self._inputs.uses[key]:
                self._inputs.uses[key] |= new
                for model in self.models_using(key):
                    self._add(model, self._inputs.reached(model, new, self._known[model.unique_id]))

    def _add(self, model: Model, keys: set[Key]) -> None:
        self._known[model.unique_id] |= keys
        for key in keys:
            self._watchers[key].append(model)
