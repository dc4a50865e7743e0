"""A data test and its failure, in words that need no knowledge of dbt."""

from certification_pipeline.project.nodes import DataTest
from certification_pipeline.words import counted, listed


def title(test: DataTest) -> str:
    """Its own name if it was given one. The names that dbt makes up are hard to read."""
    if test.generic and test.columns and f"{test.generic}_" in test.name:
        return f"{test.generic}({', '.join(test.columns)})"
    return test.name


def failure_text(test: DataTest, failures: int, threshold: str) -> str:
    is_one = failures == 1
    columns = listed(test.columns) if test.columns else None
    appear, have, are = ("appears", "has", "is") if is_one else ("appear", "have", "are")
    if test.fail_calc != DataTest("").fail_calc:
        found = f"`{test.fail_calc}` is {failures:,}."
    elif columns and test.generic in ("unique", "unique_combination_of_columns"):
        noun = "value" if len(test.columns) == 1 else "combination"
        found = f"{counted(failures, noun)} of {columns} {appear} more than once."
    elif columns and test.generic == "not_null":
        found = f"{counted(failures, 'row')} {have} no {columns}."
    elif columns and test.generic == "accepted_values":
        found = f"{counted(failures, 'value')} of {columns} {are} not among the accepted ones."
    elif columns and test.generic == "relationships":
        found = f"In {counted(failures, 'row')}, {columns} points at nothing."
    else:
        found = f"It finds {counted(failures, 'row')}."
    is_plain = threshold.replace(" ", "") in ("!=0", "<>0", ">0")
    return found if is_plain else f"{found} Its threshold is `{threshold}`."
