"""Where a project's conventions differ from the default standards.

Owners, descriptions, contracts and the grain are what a certificate stands for, so their rules are
never relaxed here.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from certification_pipeline.gates.static.inherited import columns_of
from certification_pipeline.gates.static.known import known_grain
from certification_pipeline.gates.static.subject import Subject
from certification_pipeline.pipeline.gates import Runner
from certification_pipeline.policy import Policy
from certification_pipeline.policy.static import StaticPolicy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Column, Model
from certification_pipeline.sql.parsing import dialect_of

_MOST_PREFIXES = 3


def prefixes(models: Sequence[Model]) -> dict[str, tuple[str, ...]]:
    """For each layer in which most names break the default rule, the prefixes that fit, if any."""
    defaults = StaticPolicy().prefixes
    layers = defaultdict(list)
    for model in models:
        folders = reversed(model.path_in_package.lower().split("/")[:-1])
        if layer := next((folder for folder in folders if folder in defaults), None):
            layers[layer].append(model.name.lower())
    fitted = {}
    for layer, names in layers.items():
        others = [name for name in names if not name.startswith(defaults[layer])]
        if len(others) * 2 > len(names):
            used = Counter(name.partition("_")[0] + "_" for name in others if "_" in name)
            common = sorted(
                prefix for prefix, count in used.most_common(_MOST_PREFIXES) if count > 1
            )
            is_a_convention = sum(used[prefix] for prefix in common) >= 0.9 * len(others)
            fitted[layer] = (*defaults[layer], *common) if is_a_convention else ()
    return fitted


def unmet_rules(project: Project, models: Sequence[Model], policy: Policy) -> list[str]:
    """The rules that none of these models meets, and that some will break after `certify fix`."""
    fixed = {model.unique_id: _as_fixed(model, project, policy) for model in models}
    runner = Runner(replace(project, nodes={**project.nodes, **fixed}), policy, ["static"])
    errors = {
        model.unique_id: {error.rule for error in static.errors} | set(_hidden(model, project))
        for model, (static,) in runner.judge(list(fixed.values()))
    }
    return [
        rule
        for rule, tries in _TRIES_TO_MEET.items()
        if any(rule in broken for broken in errors.values())
        and all(rule in errors[model.unique_id] for model in filter(tries, models))
    ]


def _as_fixed(model: Model, project: Project, policy: Policy) -> Model:
    """With its grain and its columns, by which rules find foreign keys and statuses."""
    subject = Subject(model, project, policy.static, dialect_of(project.adapter), None)
    grain, _ = known_grain(subject) or ((), "")
    omitted = (Column(name) for name in columns_of(project, model)[0] if not model.column(name))
    return replace(model, meta={**model.meta, "grain": grain}, columns=(*model.columns, *omitted))


def _hidden(model: Model, project: Project) -> Iterator[str]:
    """The rules that it does not try to meet, and whose columns only the warehouse can show."""
    if model.contract_enforced:
        return
    rules = ["measure_additivity"] if model.name.lower().startswith("fct_") else []
    _, has_more_columns = columns_of(project, model)
    if has_more_columns:
        rules += "foreign_key_tests", "status_tests"
    yield from (rule for rule in rules if not _TRIES_TO_MEET[rule](model))


def _says_what_adds_up(model: Model) -> bool:
    return bool(model.measures) or any("additivity" in column.meta for column in model.columns)


def _has_test(words: str) -> Callable[[Model], bool]:
    return lambda model: any(words in (test.generic or "") for test in model.tests)


_TRIES_TO_MEET: dict[str, Callable[[Model], bool]] = {
    "measure_additivity": _says_what_adds_up,
    "foreign_key_tests": _has_test("relationships"),
    "status_tests": _has_test("accepted_values"),
    "incremental_partition_filter": lambda model: model.is_incremental,
}
