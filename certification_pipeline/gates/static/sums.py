"""The rule on summing a measure that does not add up."""

from collections.abc import Iterator

from certification_pipeline.gates.static.measures import date_of, declared_columns, traced_columns
from certification_pipeline.gates.static.subject import Breach, Subject
from certification_pipeline.project.nodes import EPHEMERAL_PREFIX
from certification_pipeline.rules import rule
from certification_pipeline.sql.names.resolution import line_in


@rule("static", waivable=True, needs=("sql",))
def summed_across_time(subject: Subject) -> Iterator[Breach]:
    """No output column is the sum of a parent's semi-additive measure over more than one of its
    dates, or the sum of a non-additive one. A sum that is then divided, as in an average, is fine.

    A month of daily balances, added up, is thirty times the money.

    Take a semi-additive measure on one date, such as the period's last, or average it. Work a
    non-additive one out again from its additive parts.
    """
    project, parents = subject.project, subject.model.parents
    nodes = {".".join(node.relation.parts[-2:]): node for node in project.tables_read(parents)}
    nodes |= {EPHEMERAL_PREFIX + node.name: node for node in project.inlined_parents(parents)}
    tables = {
        name.lower(): held for name, node in nodes.items() if (held := declared_columns(node))
    }
    if not (subject.query and tables):
        return
    for name, trace in traced_columns(subject.query, tables).items():
        if trace.wrong_sum and trace.parent:
            measure = f"`{trace.parent.name}.{trace.column}`"
            if trace.additivity == "semi_additive":
                measure += f" over more than one `{date_of(trace.parent)}`"
            message = f"`{name}` sums {measure}, though that measure is `{trace.additivity}`."
            yield Breach(message, subject.at_compiled(line_in(trace.wrong_sum), name), name)
