"""Rules on what a model says about itself and its columns."""

import re
from collections.abc import Iterator

from sqlglot import exp

from certification_pipeline.errors import did_you_mean
from certification_pipeline.gates.static.inherited import described_by, is_placeholder
from certification_pipeline.gates.static.known import why_no_contract
from certification_pipeline.gates.static.subject import Breach, Subject
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Column, unquoted
from certification_pipeline.project.yaml_lines import Location
from certification_pipeline.rules import rule

_NUMERIC = re.compile(
    r"(?:u?(?:tiny|small|medium|big|huge|byte)?int(?:eger)?\d*|(?:big)?(?:numeric|decimal)|dec"
    r"|number|float\d*|double(?: precision)?|real|long|short|(?:small)?money)"
    r"\s*(?:\([\d\s,]*\))?(?: unsigned)?(?: not null)?",
    re.IGNORECASE,
)
_ADDITIVITIES = ("additive", "semi_additive", "non_additive")


@rule("static", waivable=True, on_if=lambda policy: policy.static.prefixes)
def naming(subject: Subject) -> Iterator[Breach]:
    """A model's name starts with its layer's prefix: by default `stg_` under `staging`, `int_`
    under `intermediate`, and `fct_`, `dim_` or `rpt_` under `marts`.

    The prefix tells a reader what kind of table this is, and other rules go by it.

    Rename the model, or move it to the layer that it belongs in.
    """
    model = subject.model
    layers = {folder.lower(): prefixes for folder, prefixes in subject.settings.prefixes.items()}
    folders = model.path_in_package.lower().split("/")[:-1]
    layer = next((folder for folder in reversed(folders) if folder in layers), "")
    prefixes = layers.get(layer)
    if prefixes and not model.name.lower().startswith(tuple(map(str.lower, prefixes))):
        expected = " or ".join(f"`{prefix}`" for prefix in prefixes)
        message = f"`{model.name}` is under `{layer}`, so its name must start with {expected}."
        yield Breach(message, Location(model.path, 1), model.name)


@rule("static", waivable=True, on_if=lambda policy: policy.static.require_owner)
def owner(subject: Subject) -> Iterator[Breach]:
    """A model has an owner, in `meta.owner` or through its dbt group.

    When a check turns red, someone has to be told.

    Set `config.meta.owner` to the team's address, or put the model in a group that has an owner.
    """
    if not subject.model.owner:
        where = subject.at("config", "meta", "owner")
        yield Breach(f"{subject.model.label} has no owner.", where, fix="writes it")


@rule("static", waivable=True, on_if=lambda policy: policy.static.require_column_docs)
def column_docs(subject: Subject) -> Iterator[Breach]:
    """Columns have a description, also those that the SQL returns and the YAML omits. A
    placeholder such as `TODO` is none.

    A number can be used without re-deriving it only by someone who knows what it means.

    Describe the column in the model's YAML.
    """
    if not subject.columns:
        message = f"{subject.model.label} documents no columns."
        yield Breach(message, subject.at("columns"), fix="lists them" if subject.query else None)
        return
    bare = [column for column in subject.columns if is_placeholder(column.description)]
    total, needed = len(subject.columns), subject.settings.require_column_docs or 1
    if (total - len(bare)) / total >= needed:
        return
    share = f"{total - len(bare)} of {total} columns are described, and {needed:.0%} must be."
    if subject.outputs.star:
        share = f"The SQL's star may bring in more than the {total} columns that could be checked."
    for column in bare:
        if column.name in subject.omitted:
            message = f"The SQL returns `{column.name}`, which the YAML omits."
        elif text := column.description.strip():
            message = f"`{column.name}` has only a placeholder for a description: {text!r}."
        else:
            message = f"`{column.name}` has no description."
        where, fix = subject.at_column(column.name), _inherits(column, subject)
        yield Breach(message, where, column.name, evidence=(share,), fix=fix)


@rule("static", waivable=True, on_if=lambda policy: policy.static.require_contract_enforced)
def contract(subject: Subject) -> Iterator[Breach]:
    """A model's contract is enforced, and every column has a type.

    dbt then refuses to build a table whose columns have changed under its readers.

    Set `config.contract.enforced` to true, and list every column with its `data_type`.
    """
    model = subject.model
    if not model.contract_enforced:
        where = subject.at("config", "contract", "enforced")
        fix = None if why_no_contract(model) else "enforces it, with the warehouse's types"
        yield Breach(f"The contract of {model.label} is not enforced.", where, fix=fix)
    elif not subject.columns:
        message = f"The contract of {model.label} has no columns."
        yield Breach(message, subject.at("columns"), fix="lists them")
    # Without a contract every column may lack a type, and one finding has said enough.
    for column in subject.columns if model.contract_enforced else ():
        if not (column.data_type or "").strip() and column.name.lower() not in subject.structs:
            message = f"`{column.name}` has no type in the contract."
            known = _known_type(column.name.lower(), subject)
            entry = f"`data_type: {known}`" if known else "its `data_type`"
            remedy = f"List the column in the model's YAML, with {entry}."
            message += f" It is `{known}`." if known else ""
            where = subject.at_column(column.name)
            yield Breach(message, where, column.name, remedy, fix="writes the warehouse's type")


@rule("static", waivable=True)
def measure_additivity(subject: Subject) -> Iterator[Breach]:
    """Each numeric column of a `fct_` model says whether it adds up, in `meta.additivity` or as
    a measure of a semantic model. The grain, `*_id` and `*_key` are exempt.

    A balance summed over days gives a number that looks right and means nothing.

    Set the column's `config.meta.additivity` to `additive`, `semi_additive` or `non_additive`.
    """
    model = subject.model
    if not model.name.lower().startswith("fct_"):
        return
    grain = {name.lower() for name in model.grain}
    measured = {unquoted(measure.column) for measure in model.measures}
    limited = {unquoted(m.column): m.name for m in model.measures if m.has_non_additive_dimension}
    for column in filter(_is_quantity, model.columns):
        name, stated = column.name.lower(), column.meta.get("additivity")
        if name in grain:
            continue
        if stated == "additive" and name in limited:
            problem = (
                f"says `additive`, but measure `{limited[name]}` has a non-additive dimension."
            )
        elif stated in _ADDITIVITIES or name in measured:
            continue
        elif stated:
            nearest = did_you_mean(str(stated).lower(), _ADDITIVITIES)
            problem = f"has the unknown additivity `{stated}`.{nearest}"
        else:
            problem = "does not say whether it adds up."
        yield Breach(f"`{column.name}` {problem}", subject.at_column(name), column.name)


def _inherits(column: Column, subject: Subject) -> str | None:
    """Following a column through its ancestors' SQL is slow, so its name is tried first."""
    project, model = subject.project, subject.model
    is_likely = column.name.lower() in project.derived(_described_names)
    found = described_by(project, model, column.name) if is_likely and model.parents else None
    return f"copies its description from {found[0].name}" if found else None


def _described_names(project: Project) -> set[str]:
    columns = (column for node in project.nodes.values() for column in node.columns)
    return {column.name.lower() for column in columns if not is_placeholder(column.description)}


def _known_type(name: str, subject: Subject) -> str | None:
    """From the SQL's cast, or from the parents' YAML where the column is only handed on."""
    if subject.query is None or subject.query.find(exp.SetOperation, exp.Pivot):
        return None
    aliases = list(subject.query.find_all(exp.Alias))
    while made := [alias for alias in aliases if alias.alias.lower() == name]:
        value = made[0].this.unnest()
        if made[1:] or not isinstance(value, exp.Cast | exp.Column):
            return None
        if isinstance(value, exp.Cast):
            return value.to.sql(subject.dialect).lower()
        aliases.remove(made[0])
        name = value.name.lower()
    parents = subject.project.tables_read(subject.model.parents)
    types = {column.data_type for parent in parents if (column := parent.column(name))}
    return types.pop() if len(types) == 1 else None


def _is_quantity(column: Column) -> bool:
    is_numeric = _NUMERIC.fullmatch((column.data_type or "").strip()) is not None
    return is_numeric and not column.name.lower().endswith(("_id", "_key"))
