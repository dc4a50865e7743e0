"""A model's columns, their types and its contract, as the warehouse describes its candidate."""

import re

from certification_pipeline.gates.static.known import ON_SCHEMA_CHANGE, why_no_contract
from certification_pipeline.gates.static.subject import parents_of
from certification_pipeline.pipeline.fix.candidate import BareCandidate
from certification_pipeline.pipeline.fix.draft import Draft, YamlEdit
from certification_pipeline.project.nodes import Model
from certification_pipeline.warehouses.base import QueryError
from certification_pipeline.warehouses.columns import contract_types, is_struct, needs_quotes
from certification_pipeline.words import in_backticks

_UNSCALED = ("numeric", "decimal", "number")
_BY_POSITION = re.compile(r"\b(union|intersect|except)\b(?!\s+(\w+\s+)?by\s+name)", re.IGNORECASE)


def list_columns(draft: Draft, candidate: BareCandidate) -> None:
    types = _types(draft.model, candidate)
    draft.order = list(types)
    if draft.rules.isdisjoint(("column_docs", "contract")):
        return
    nested = _with_listed_fields(draft.model)
    new = [name for name in types if not (draft.model.column(name) or name.lower() in nested)]
    draft.write_columns("An entry for {}.", "name", {name: name for name in new})
    _quote(draft, candidate, new)


def write_contract(draft: Draft, candidate: BareCandidate) -> None:
    types = _types(draft.model, candidate)
    typed = {c.name.lower() for c in draft.model.columns if (c.data_type or "").strip()}
    missing = {name: data_type for name, data_type in types.items() if name.lower() not in typed}
    draft.write_columns("The type of {}.", "data_type", missing)
    if draft.model.contract_enforced:  # its readers rely on it, so only a person changes it
        draft.declined += (fault.message for fault in candidate.contract_faults(draft.model))
        return
    if not (why := why_no_contract(draft.model)):
        _correct(draft, candidate, types)
        why = _why_dbt_would_object(draft.model, candidate)
    if why:
        draft.declined.append(f"The contract: {why.rstrip('.')}.")
        return
    draft.write("The contract.", YamlEdit("config.contract.enforced", True))
    if draft.model.is_incremental and draft.model.on_schema_change not in ON_SCHEMA_CHANGE:
        words = "`on_schema_change: append_new_columns`, without which dbt refuses the contract."
        draft.write(words, YamlEdit("config.on_schema_change", "append_new_columns"))


def _correct(draft: Draft, candidate: BareCandidate, types: dict[str, str]) -> None:
    """Names and types that were only documentation must be exact under a contract."""
    columns = {name: column for name in types if (column := draft.model.column(name))}
    respelled = {name: name for name, c in columns.items() if c.name != name and "." not in name}
    draft.write_columns("The SQL's own spelling of {}.", "name", respelled)
    _quote(draft, candidate, [name for name, column in columns.items() if not column.quoted])
    wrong = {fault.column for fault in candidate.contract_faults(draft.model)}
    for name, column in columns.items():
        if name in wrong and column.data_type != types[name]:
            was = str(column.data_type).replace("{", "{{").replace("}", "}}")
            words = f"The real type of {{}}, in place of `{was}`."
            draft.write_columns(words, "data_type", {name: types[name]})


def _quote(draft: Draft, candidate: BareCandidate, names: list[str]) -> None:
    top_level = filter(candidate.field, names)
    odd = {name: True for name in top_level if needs_quotes(name, candidate.dialect)}
    draft.write_columns("`quote: true` for {}.", "quote", odd)


def _why_dbt_would_object(model: Model, candidate: BareCandidate) -> str | None:
    project = candidate.sandbox.project
    returned = {name.lower() for name in _types(model, candidate)}
    if gone := [column.name for column in model.columns if column.name.lower() not in returned]:
        return f"the YAML lists {in_backticks(gone)}, which the SQL does not return"
    if faults := candidate.contract_faults(model):
        return " ".join(fault.message for fault in faults)
    if candidate.keeps_history:
        later = project.incremental.get(model.unique_id)
        if not later or {*(candidate.describe(later) or ())} != {*candidate.fields}:
            return "its incremental SQL does not return the same columns and types"
    if project.flags.warn_error and (
        model.constraints or any(str(c.data_type).lower() in _UNSCALED for c in model.columns)
    ):
        return "dbt may warn of a constraint or of a number with no scale, and `warn_error` is set"
    if why := _why_order_matters(model, candidate):
        return why
    try:
        if model.constraints:
            candidate.run(candidate.contracted(model))
    except QueryError:
        return "its constraints would come into force, and its rows do not keep them"
    return None


def _why_order_matters(model: Model, candidate: BareCandidate) -> str | None:
    """Under a contract, dbt builds the columns and their fields in the YAML's order."""
    if candidate.keeps_history and any(is_struct(f, candidate.dialect) for f in candidate.fields):
        return "it could reorder the fields of a struct, which a merge matches by position"
    in_yaml = dict.fromkeys(column.name.lower().partition(".")[0] for column in model.columns)
    if list(in_yaml) == [field.name.lower().partition(".")[0] for field in candidate.fields]:
        return None
    project = candidate.sandbox.project
    for key in sorted(project.descendants([model.unique_id]) & project.models.keys()):
        reader = project.models[key]
        if _BY_POSITION.search(reader.raw_sql) and re.search(r"(?<!\()\*\s", reader.raw_sql):
            return (
                f"it would put the columns in the YAML's order, and {reader.label} may combine"
                " them by position. List them in the SQL's order"
            )
    return None


def _types(model: Model, candidate: BareCandidate) -> dict[str, str]:
    return contract_types(candidate.fields, _with_listed_fields(model), candidate.dialect)


def _with_listed_fields(model: Model) -> set[str]:
    """The columns of which the YAML lists a `parent.child`."""
    return {parent for c in model.columns if not c.quoted for parent in parents_of(c)}
