"""The sentences and tables that every form of a diff shows. Names in backticks are users' text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from certification_pipeline.ledger.state import name_of
from certification_pipeline.report.diff import ColumnChange, Diff, ModelDiff, PeriodTotal
from certification_pipeline.words import counted, some

MOST_ANSWERS = 8
MOST_NAMES = 12

Table = list[list[str]]
"""Its first row is its header."""


def answer(diff: Diff) -> list[str]:
    """A line for each model that differs, the largest move first, and for each that is unknown."""
    lines = [_answer(model, len(diff.models) > 1) for model in not_same(diff)]
    if lines[MOST_ANSWERS:]:
        lines[MOST_ANSWERS:] = [f"And {counted(len(lines) - MOST_ANSWERS, 'more model')}."]
    if not diff.models:
        return ["No figure changes: the change reaches no model under the policy."]
    if closed := sorted({name for model in diff.models for name in model.closed_periods}):
        lines.append(
            f"It restates {_listed(closed)}, which {'are' if closed[1:] else 'is'} closed."
        )
    if same := diff.having("same"):
        lines.append(_identical(same, is_all=not lines))
    return lines


def not_same(diff: Diff) -> list[ModelDiff]:
    def rank(model: ModelDiff) -> tuple[bool, bool, Decimal]:
        largest = max((total.size for total in model.totals), default=Decimal(0))
        return model.outcome != "failed", model.outcome != "differs", -largest

    return sorted((model for model in diff.models if model.outcome != "same"), key=rank)


def detailed(diff: Diff) -> list[ModelDiff]:
    """The models of which there is more to say than the answer does."""
    others = (model for model in not_same(diff) if model.totals or any(facts(model)))
    return [*others, *(m for m in diff.having("same") if m.volatile or m.notes)]


def facts(model: ModelDiff) -> Iterator[str]:
    if model.reason:
        yield model.reason
    if (rows := model.rows) and model.outcome == "differs":
        yield (
            f"Rows: {rows.base:,} → {rows.head:,}. {rows.added:,} added, {rows.removed:,} removed"
            f" and {rows.changed:,} changed."
        )
        if not model.key and (rows.added or rows.removed):
            yield "It has no unique key, so a changed row counts as one removed and one added."
    if model.columns:
        yield f"Columns: {_listed([_column(each) for each in model.columns], '; ')}."
    if model.closed_periods:
        yield f"Closed periods in which rows differ: {_listed(model.closed_periods)}."
    if model.volatile:
        yield f"Left out, because each build gives other values: {_listed(model.volatile)}."
    if model.since:
        yield f"Only rows since {model.since} were compared, since the whole did not fit the cap."
    yield from model.notes
    if model.exposures and model.outcome != "same":
        yield f"Read by {_listed(model.exposures)}."


def totals_table(totals: Sequence[PeriodTotal]) -> Table:
    rows = [
        [total.column, month(total), *amounts(total), _difference(total), _share(total)]
        for total in sorted(totals, key=lambda total: total.column)
    ]
    return [["Measure", "Month", "Base", "Head", "Change", ""], *rows] if rows else []


def sample_table(model: ModelDiff) -> Table:
    if not model.sample:
        return []
    rows = [["NULL" if cell is None else cell for cell in row] for row in model.sample.rows]
    return [list(model.sample.columns), *rows]


def weakenings(diff: Diff) -> list[str]:
    """A change to the policy is said once, however many models it weakens."""
    subjects = defaultdict(list)
    for each in diff.weakened:
        subjects[each.path, each.message].append(name_of(each.subject))
    return [
        f"{_listed(names) if len(names) < 4 else counted(len(names), 'model')}: {message} ({path})"
        for (path, message), names in subjects.items()
    ]


def weakens(diff: Diff) -> str:
    return f"The change weakens {counted(len(weakenings(diff)), 'check')}"


def compared(diff: Diff) -> str:
    head = diff.head[:8] if diff.head else "the working tree"
    billed = f" It billed {diff.bytes_billed:,} bytes." if diff.bytes_billed else ""
    return " ".join([f"The base is {diff.base[:8]}, and the head {head}.{billed}", *diff.notes])


def amounts(total: PeriodTotal) -> tuple[str, str]:
    scale = _scale([total.base, total.head])
    return f"{total.base:,.{scale}f}", f"{total.head:,.{scale}f}"


def month(total: PeriodTotal) -> str:
    return (total.period or "no month") + " (closed)" * total.closed


def _answer(model: ModelDiff, is_one_of_several: bool) -> str:
    if model.outcome == "failed":
        return f"{model.name} does not build. {model.reason}"
    if model.outcome == "inconclusive":
        return f"{model.name} could not be compared. {model.reason}"
    readers = f" Read by {_listed(model.exposures)}." if model.exposures else ""
    since = f" since {model.since}" if model.since else ""
    rows = model.rows
    if model.outcome != "differs":
        count = f", with {counted(rows.base + rows.head, 'row')}{since}" if rows else ""
        return f"{model.name} is {model.outcome}{count}.{readers}"
    # Without a key, a changed row is there twice.
    differing = rows and (
        rows.added + rows.removed + rows.changed if model.key else max(rows.added, rows.removed)
    )
    if not rows or not differing:
        columns = _listed([_column(each) for each in model.columns], "; ")
        return f"{model.name} differs{': ' + columns if columns else ''}.{readers}"
    count = f"{differing:,} of {counted(max(rows.base, rows.head, differing), 'row')}{since}"
    if not model.totals:
        return f"{model.name} differs in {count}.{readers}"
    total = max(model.totals, key=lambda total: total.size)
    where = f"{total.column} in {total.period}" if total.period else total.column
    share = f" ({_share(total)})" if _share(total) else ""
    count += f" of {model.name}" if is_one_of_several else ""
    return f"{where}: {' → '.join(amounts(total))}{share}, {count}.{readers}"


def _identical(same: Sequence[ModelDiff], *, is_all: bool) -> str:
    models = counted(len(same), "model" if is_all else "other model")
    rows = sum(model.rows.head for model in same if model.rows)
    if any(model.rows for model in same):
        words = f"{counted(rows, 'row')} in {models} {'is' if rows == 1 else 'are'} identical."
    else:
        words = f"{models} {'is' if len(same) == 1 else 'are'} identical."
    if days := [model.since for model in same if model.since]:
        words += f" Rows before {max(days)} did not fit the cap, and were not compared."
    return f"No figure changes{' in the window' if days else ''}: {words}" if is_all else words


def _column(column: ColumnChange) -> str:
    rows = f" in {counted(column.rows, 'row')}" if column.rows else ""
    if column.change == "retyped":
        values = f", and changes{rows}" if rows else ""
        return f"{column.name} goes from {column.base_type} to {column.head_type}{values}"
    if column.change == "values":
        return f"{column.name} changes{rows}"
    return f"{column.name} is {column.change}"


def _difference(total: PeriodTotal) -> str:
    if not total.size.is_finite():
        return ""
    return f"{total.head - total.base:+,.{_scale([total.base, total.head])}f}"


def _share(total: PeriodTotal) -> str:
    if not (total.base and total.size.is_finite()):
        return ""
    share = (total.head - total.base) / abs(total.base)
    return f"{share:+.2%}" if abs(share) >= Decimal("0.00005") else "under 0.01%"


def _scale(figures: Iterable[Decimal]) -> int:
    """Enough decimals to show each exactly. What is not whole shows at least its cents."""
    fractions = [f"{figure:f}".partition(".")[2] for figure in figures]
    return max(2 * any(fractions), *(len(each.rstrip("0")) for each in fractions))


def _listed(names: Sequence[str], separator: str = ", ") -> str:
    return some(names, MOST_NAMES, separator)
