"""The candidate: the table that the model's code gives. Describing it costs nothing."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox import parents
from certification_pipeline.gates.sandbox.context import Fields, Sandbox
from certification_pipeline.gates.sandbox.evidence import Evidence, Waiting, finding
from certification_pipeline.overlay import DoesNotBuild, Overlay, can_build, error_text, reached_by
from certification_pipeline.overlay.hooks import Effect
from certification_pipeline.overlay.nodes import parents_first
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node
from certification_pipeline.project.yaml_lines import Location, column_line, model_line
from certification_pipeline.reasons import Reason
from certification_pipeline.report import Finding
from certification_pipeline.rules import rule
from certification_pipeline.sql.parsing import UnparsedSql, parse_query
from certification_pipeline.sql.queries import Query, quoted
from certification_pipeline.sql.redirect import references
from certification_pipeline.warehouses.base import Fault, Field, QueryError, Table, by_name
from certification_pipeline.words import listed


class Refused(Exception):
    """dbt would not build the model, or an ancestor that is overlaid."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings


@dataclass(frozen=True)
class Candidate:
    model: Model
    overlay: Overlay
    """It holds the model, and whatever else is built from this code."""
    columns: dict[str, Fields]
    """Of each overlaid node, by unique id."""

    @property
    def table(self) -> Table:
        return self.overlay.tables[self.model.unique_id]

    @property
    def fields(self) -> Fields:
        return self.columns[self.model.unique_id]

    @property
    def others(self) -> list[Node]:
        nodes = self.overlay.project.nodes
        return [nodes[key] for key in self.overlay.tables if key != self.model.unique_id]


def describe(sandbox: Sandbox) -> Candidate:
    """Raises `Refused` if the code is at fault, and `Waiting` if production is behind it."""
    changed = sandbox.run.changed
    try:
        return _described(sandbox, changed)
    except Refused:
        if not (lags := parents.lags(sandbox, sandbox.model.parents, changed)):
            raise
    caught_up = _described(sandbox, changed | lags.keys())
    if sandbox.run.certifies:
        raise Waiting(lags)
    return caught_up


def overlay_evidence(sandbox: Sandbox, candidate: Candidate) -> Evidence:
    """What a reader must know about how the candidate is built."""
    project, notes = sandbox.project, []
    if others := candidate.others:
        names = listed((_label(node) for node in others), most=20)
        notes.append(f"Built from this code, not read from production: {names}.")
    changed = sandbox.run.changed & project.ancestors([sandbox.model.unique_id])
    notes += (
        f"{_label(node)} has changed, and only dbt can build it, so production's was used."
        for node in project.tables_read(sorted(changed))
        if node.unique_id in changed and node.kind != "source" and not can_build(node)
    )
    return Evidence(
        findings=tuple(unchecked_hook(candidate)),
        notes=tuple(notes),
        overlaid=tuple(node.unique_id for node in others),
    )


def refusal(overlay: Overlay, error: QueryError, model: Model) -> Refused | Inconclusive:
    """What it means that the warehouse did not build one of the overlay's tables."""
    node = overlay.node_of(error)
    if error.part == "constraint":
        words = error_text(error, overlay.project.compiled[node.unique_id])
        fault = Fault(f"Its rows break a constraint: {words}", "constraints")
        return Refused(contract_mismatch(overlay.project, node, fault, model))
    blamed = overlay.blame(error)
    return Refused(build(blamed, model)) if isinstance(blamed, DoesNotBuild) else blamed


def fields_of(sandbox: Sandbox, node: Node, table: Table, after: list[Table]) -> tuple[Field, ...]:
    by = node.partitioning
    try:
        return sandbox.session.describe(table, after)
    except Inconclusive as refused:
        if refused.code != Reason.PARTITION_FILTER_REQUIRED or not by:
            raise
    # The window may give its parent the filter that it demands, as dbt does for a microbatch.
    lowest = by.integer_range[0] if by.integer_range else "'1970-01-01'"
    since = f"{quoted(by.column, sandbox.dialect)} >= {lowest}"
    windowed = Query.of(table.sql, sandbox.dialect).where(since)
    return sandbox.session.describe(replace(table, sql=str(windowed)), after)


@rule("sandbox")
def build(error: DoesNotBuild, model: Model) -> Finding:
    """The model's full-refresh SQL is one query, and it builds on production's inputs, with its
    hooks. In a rehearsal, so do the ancestors that the branch changed.

    A model that cannot be built from scratch cannot be checked, or restored after a loss.

    Correct the model's SQL, or the upstream data that it cannot process.
    """
    where = Location(error.node.path, error.line or 1)
    return finding(build, _about(error.node, model, str(error)), where, _label(error.node))


@rule("sandbox")
def contract_mismatch(project: Project, node: Node, fault: Fault, model: Model) -> Finding:
    """The columns that the model really returns are those of its enforced contract, with the same
    types, and its rows keep the constraints that the warehouse enforces.

    dbt would refuse to build it, and its consumers rely on the contract.

    Make the SQL return what the contract says, or change the contract in a new version.
    """
    where = Location(node.path)
    if isinstance(node, Model):
        key = "columns" if fault.key == "contract" else fault.key
        where = (
            column_line(project, node, fault.column)
            if fault.column
            else model_line(project, node, key)
        )
    return finding(contract_mismatch, _about(node, model, fault.message), where, fault.column)


@rule("sandbox")
def invalid_config(project: Project, node: Node, fault: Fault, model: Model) -> Finding:
    """The model's config names columns that it really returns, and values that the adapter accepts.

    Some of these faults stop only the second build, which is the first incremental one.

    Correct the config.
    """
    where = (
        model_line(project, node, "config", fault.key)
        if isinstance(node, Model)
        else Location(node.path)
    )
    return finding(invalid_config, _about(node, model, fault.message), where, fault.column)


@rule("sandbox", "warning")
def unchecked_hook(candidate: Candidate) -> Iterator[Finding]:
    """A hook that may change the model's table is one that the sandbox can run: a post-hook that
    inserts, updates, merges or deletes rows of `this`. Grants and comments change no row.

    The tests saw the table as it is without that hook. Reconciliation shows whether it mattered.

    Move the change into the model's SQL.
    """
    model, overlay = candidate.model, candidate.overlay
    unchecked = [each for each in overlay.hooks(model) if each.effect is Effect.UNCHECKED]
    for hook in {each.hook: each for each in unchecked}.values():
        message = f"Its {hook} may change the table, and the sandbox cannot run it."
        where = model_line(overlay.project, model, "config", hook.key)
        yield finding(unchecked_hook, message, where, hook.key)


def _described(sandbox: Sandbox, changed: Collection[str]) -> Candidate:
    *_, whole = table_by_table(sandbox, changed)
    return whole


def to_overlay(sandbox: Sandbox, changed: Collection[str]) -> set[str]:
    model = sandbox.model
    tested = [key for test in model.tests if test.enabled for key in test.parents]
    return {model.unique_id, *reached_by(sandbox.project, changed, [model.unique_id, *tested])}


def table_by_table(sandbox: Sandbox, changed: Collection[str]) -> Iterator[Candidate]:
    """The overlay as it grows, parents first."""
    model, project, keys = sandbox.model, sandbox.project, to_overlay(sandbox, changed)
    parents.require_built(sandbox, keys)
    overlay, columns = Overlay(project, sandbox.warehouse), {}
    for node in (each for each in parents_first(project, keys) if each.unique_id in keys):
        try:
            overlay = overlay.plus([node.unique_id])
            columns[node.unique_id] = _accepted_fields(sandbox, overlay, node)
            overlay.check_hooks(node, sandbox.session)
        except DoesNotBuild as error:
            raise Refused(build(error, model)) from error
        yield Candidate(model, overlay, dict(columns))


def _accepted_fields(sandbox: Sandbox, overlay: Overlay, node: Node) -> Fields:
    """What the node's SQL returns, if its contract and config accept that."""
    model, project, table = sandbox.model, sandbox.project, overlay.tables[node.unique_id]
    try:
        fields = fields_of(sandbox, node, table, overlay.before(node.unique_id))
    except QueryError as error:
        if sandbox.production(node) is None and _reads_itself(node, table, sandbox.dialect):
            raise Waiting({node.unique_id: parents.not_built(node)}) from error
        raise refusal(overlay, error, model) from error
    if faults := sandbox.session.faults(table, fields, project.macro_names):
        raise Refused(*(_finding_of(project, node, fault, model) for fault in faults))
    return by_name(fields)


def _finding_of(project: Project, node: Node, fault: Fault, model: Model) -> Finding:
    of_the_contract = fault.key in ("contract", "constraints")
    return (contract_mismatch if of_the_contract else invalid_config)(project, node, fault, model)


def _reads_itself(node: Node, table: Table, dialect: str) -> bool:
    with suppress(UnparsedSql):
        return bool(references(parse_query(table.sql, dialect), node.relation))
    return False


def _about(node: Node, model: Model, message: str) -> str:
    is_own = node.unique_id == model.unique_id
    return message if is_own else f"dbt would stop at {_label(node)}. {message}"


def _label(node: Node) -> str:
    return node.label if isinstance(node, Model) else node.name
