"""Where a project's conventions differ from the default standards.

Owners, descriptions, contracts and the grain are what a certificate stands for, so their rules are
never relaxed here.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from certification_pipeline.policy.static import StaticPolicy
from certification_pipeline.project.nodes import Model
from certification_pipeline.report import Result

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


def unmet_rules(models: Sequence[Model], results: Sequence[Result]) -> list[str]:
    """The rules that some of these models break, and that none meets."""
    errors = {r.subject: {error.rule for gate in r.gates for error in gate.errors} for r in results}
    for model in models:  # until a column has a type, its rule cannot tell that it is a number
        is_untyped_fact = model.name.lower().startswith("fct_") and not model.contract_enforced
        if is_untyped_fact and not _says_what_adds_up(model):
            errors[model.unique_id].add("measure_additivity")
    return [
        rule
        for rule, tries in _TRIES_TO_MEET.items()
        if any(rule in broken for broken in errors.values())
        and all(rule in errors[model.unique_id] for model in filter(tries, models))
    ]


def _says_what_adds_up(model: Model) -> bool:
    return bool(model.measures) or any("additivity" in column.meta for column in model.columns)


def _has_test(words: str) -> Callable[[Model], bool]:
    return lambda model: any(words in (test.generic or "") for test in model.tests)


_TRIES_TO_MEET: dict[str, Callable[[Model], bool]] = {
    "measure_additivity": _says_what_adds_up,
    "foreign_key_tests": _has_test("relationships"),
    "status_tests": _has_test("accepted_values"),
    "incremental_partition_filter": lambda model: model.materialized == "incremental",
}
