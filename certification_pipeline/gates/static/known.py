"""What `certify fix` can know of a model before it asks the warehouse."""

import re

from certification_pipeline.gates.static.coverage import Coverage
from certification_pipeline.gates.static.subject import Subject
from certification_pipeline.project.nodes import Model

_TAKE_A_CONTRACT = ("table", "view", "incremental")
ON_SCHEMA_CHANGE = ("append_new_columns", "fail")
"""Those that dbt allows under a contract."""


def known_grain(subject: Subject) -> tuple[tuple[str, ...], str] | None:
    """The columns that the project already gives as the model's key, and where it does."""
    model = subject.model
    if model.grain:
        has_one = any(constraint.type == "primary_key" for constraint in model.constraints)
        return model.grain, "its primary key" if has_one else "its `unique_key`"
    if model.primary_entity and not re.search(r"[(|+]", model.primary_entity):
        return (model.primary_entity,), "its primary entity"
    unique, not_null = Coverage(subject, "unique"), Coverage(subject, "not_null")
    for key in sorted(unique.keys, key=lambda key: (len(key), _place(key, model))):
        flaws = (*unique.of_exactly(key), *(b for name in key for b in not_null.of(name, "")))
        if not flaws:
            return key, "its tests of uniqueness and `not_null`"
    return None


def why_no_contract(model: Model) -> str | None:
    """Why an edit of its YAML cannot safely enforce one, as the end of a sentence."""
    if model.language != "sql" or model.materialized not in _TAKE_A_CONTRACT:
        return "dbt has contracts only for SQL tables, views and incremental models"
    if re.search(r"""\bcontract["']?\s*[=:]\s*\{""", model.raw_sql):
        return "the `config()` in its SQL sets `contract`"
    if any(constraint.type == "foreign_key" for constraint in model.constraints):
        return "its foreign key constraint would come into force, and can stop the parent's build"
    is_chosen = model.on_schema_change != "ignore" or "on_schema_change" in model.raw_sql
    if model.is_incremental and is_chosen and model.on_schema_change not in ON_SCHEMA_CHANGE:
        return "dbt wants its `on_schema_change` to be `append_new_columns` or `fail`"
    return None


def _place(key: tuple[str, ...], model: Model) -> int:
    names = [column.name.lower() for column in model.columns]
    return names.index(key[0].lower()) if key[0].lower() in names else len(names)
