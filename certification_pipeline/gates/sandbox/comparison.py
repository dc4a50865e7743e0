"""How the candidate differs from the production table. It informs, and never blocks."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any, Self

from sqlglot import exp
from sqlglot.errors import SqlglotError

from certification_pipeline.gates.sandbox.extent import Extent
from certification_pipeline.gates.sandbox.trial import Fields, Trial, moved_column
from certification_pipeline.report.sandbox import Comparison, Retyped, Total
from certification_pipeline.sql.queries import filtered, quoted, table
from certification_pipeline.warehouses.base import Answer, Answers, Field, Probe

# Floats add up differently in a different order, which is no change.
_FLOAT_DIGITS = Context(prec=10)


@dataclass(frozen=True)
class Comparer:
    ours: Fields
    theirs: Fields
    measures: Mapping[str, bool]
    """Whether each additive measure is a float."""
    candidate: Probe
    production: Probe

    @classmethod
    def of(cls, trial: Trial, ours: Fields, rows: str, extent: Extent) -> Self | None:
        """`rows` stands for the candidate's rows in the window."""
        theirs = trial.production(trial.model.relation)
        if theirs is None or (extent.window and not extent.production_window):
            return None
        ours = {
            name: field
            for name, field in ours.items()
            if name in theirs or name != moved_column(trial.model)
        }
        measures = {}
        for column in trial.model.columns:
            name = column.name.lower()
            is_additive = column.meta.get("additivity") == "additive"
            if (
                is_additive
                and name in ours
                and name in theirs
                and name not in trial.run.pii_columns
            ):
                types = {_type(side[name], trial.dialect) for side in (ours, theirs)}
                if types <= exp.DataType.NUMERIC_TYPES:
                    measures[column.name] = not types.isdisjoint(exp.DataType.FLOAT_TYPES)
        sums = (
            f"CAST(SUM({quoted(name, trial.dialect)}) AS STRING) AS total_{position}"
            for position, name in enumerate(measures)
        )
        select = f"SELECT {', '.join(['COUNT(*) AS n', *sums])} FROM"
        built = filtered(table(trial.model.relation, trial.dialect), extent.production_window)
        return cls(
            ours,
            theirs,
            measures,
            Probe(f"{select} {rows}", optional=True),
            Probe(f"{select} {built} AS certify__table", optional=True),
        )

    def comparison(self, answers: Answers) -> Comparison:
        ours, theirs = self.ours, self.theirs
        columns = Comparison(
            added=tuple(field.name for name, field in ours.items() if name not in theirs),
            removed=tuple(field.name for name, field in theirs.items() if name not in ours),
            retyped=tuple(
                Retyped(column=field.name, production=theirs[name].type, candidate=field.type)
                for name, field in ours.items()
                if name in theirs and theirs[name].type != field.type
            ),
        )
        new, old = answers.get(self.candidate), answers.get(self.production)
        if not (isinstance(new, Answer) and isinstance(old, Answer)):
            return columns
        totals = tuple(
            Total(
                column=name,
                production=_total(old.row[f"total_{position}"], is_float),
                candidate=_total(new.row[f"total_{position}"], is_float),
            )
            for position, (name, is_float) in enumerate(self.measures.items())
        )
        rows = {"production_rows": old.row["n"], "candidate_rows": new.row["n"]}
        return columns.model_copy(update=rows | {"totals": totals})


def _type(field: Field, dialect: str) -> Any:
    try:
        return exp.DataType.build(field.type, dialect=dialect).this
    except SqlglotError:
        return None


def _total(text: str | None, is_float: bool) -> Decimal | None:
    if text is None or not Decimal(text).is_finite():
        return None
    return _FLOAT_DIGITS.create_decimal(text) if is_float else Decimal(text)
