"""Generated queries: DuckDB's binder judges them, and damaged ones must not crash the gate."""

import random
import re
from itertools import count

import duckdb
import pytest

from certification_pipeline_tests.sql.names.schema import checked, duckdb_with_tables
from certification_pipeline_tests.sql.names.test_dialects import cases

TABLES = {"(select id, id as n from t)": ["id", "n"], "u": ["id", "amount"]}


class Writer:
    """Writes valid queries over whole numbers. `<name>` marks each use of a column."""

    def __init__(self, chance):
        self.chance, self.numbers = chance, count()

    def fresh(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def query(self, depth, tables, outer=()):
        """Its text, and its columns."""
        kind = self.chance.choice(["select", "with", "union"]) if depth else "select"
        if kind == "select":
            return self.select(depth, tables, outer)
        first, columns = self.query(depth - 1, tables)
        if kind == "with":
            name = self.fresh("cte")
            body, columns = self.query(depth - 1, tables | {name: columns}, outer)
            return f"with {name} as ({first}) select * from ({body})", columns
        second, others = self.query(depth - 1, tables)
        if self.chance.random() < 0.5:
            return f"({first}) union all by name ({second})", list(dict.fromkeys(columns + others))
        picked = ", ".join(f"<{self.chance.choice(others)}>" for _ in columns)
        return f"({first}) union all (select {picked} from ({second}))", columns

    def source(self, depth, tables):
        text, columns = self.chance.choice(sorted(tables.items()))
        if depth and self.chance.random() < 0.5:
            text, columns = self.query(depth - 1, tables)
            text = f"({text})"
        alias = self.fresh("s")
        return f"{text} as {alias}", alias, columns

    def select(self, depth, tables, outer):
        pick, odds = self.chance.choice, self.chance.random
        text, alias, columns = self.source(depth, tables)
        visible, others = [f"{alias}.<{c}>" for c in columns], []
        if odds() < 0.5:
            joined, other, others = self.source(depth, tables)
            theirs = [f"{other}.<{c}>" for c in others]
            shared = [c for c in columns if c in others]
            on = f"using (<{pick(shared)}>)" if shared else f"on {pick(visible)} = {pick(theirs)}"
            text += f" {pick(['', 'left', 'full'])} join {joined} {on}"
            visible += theirs
        correlated = [*visible, *outer]
        visible += [f"<{c}>" for c in columns + others if (c in columns) != (c in others)]
        items, names = [], []
        if odds() < 0.4:
            gone = columns[1:2]
            names = [c for c in columns if c not in gone]
            items = [f"{alias}.*" + "".join(f" exclude (<{c}>)" for c in gone)]
        for _ in range(self.chance.randint(1, 2)):
            a, b = pick(visible), pick([*visible, *outer])
            forms = [a, f"{a} + {b}", f"case when {a} > 0 then {b} end", f"{{'f': {a}}}.f"]
            names.append(self.fresh("c"))
            items.append(f"{pick([*forms, f'max({a}) over (order by {a})'])} as {names[-1]}")
        sql = f"select {', '.join(items)} from {text}"
        if depth and odds() < 0.3:
            sql += f" where exists ({self.query(depth - 1, tables, correlated)[0]})"
        elif odds() < 0.5:
            sql += f" where {pick(visible)} is not null"
        if odds() < 0.3:
            sql += f" order by {pick([*visible, f'<{names[-1]}>'])}"
        return sql, names


@pytest.fixture(scope="module")
def binds():
    def attempt(sql):
        try:
            connection.sql(sql)  # binds, and runs nothing
        except duckdb.BinderException:
            return False
        return True

    with duckdb_with_tables() as connection:
        yield attempt


@pytest.mark.parametrize("depth", range(5))
def test_duckdb_agrees_on_a_query_and_on_its_misspelt_twin(binds, depth):
    for seed in range(60):
        compare_with_duckdb(binds, random.Random(f"{depth} {seed}"), depth)


def compare_with_duckdb(binds, chance, depth):
    marked, _ = Writer(chance).query(depth, TABLES)
    use = chance.choice(list(re.finditer(r"<(\w+)>", marked)))
    twin = f"{marked[: use.start()]}{use[1]}x{marked[use.end() :]}"
    valid, twin = (re.sub(r"<(\w+)>", r"\1", sql) for sql in (marked, twin))

    assert binds(valid), valid
    assert checked(valid, "duckdb").findings == (), valid
    errors = [error.name for error in checked(twin, "duckdb").errors]
    assert f"{use[1]}x" in errors, twin
    # DuckDB never binds a CTE that nothing reads.
    is_bound = all(twin.count(f" {cte} as ") > 1 for cte in re.findall(r"with (\w+)", twin))
    assert not (is_bound and binds(twin)), twin


@pytest.mark.parametrize("dialect", ["bigquery", "duckdb", "postgres", "snowflake"])
def test_damaged_sql_gets_a_verdict(dialect):
    chance = random.Random(dialect)
    texts = [re.findall(r"\w+|\S", case.replace("~", "")) for case in cases(dialect)]
    for _ in range(1000):
        words, donor = list(chance.choice(texts)), chance.choice(texts)
        at, start = chance.randrange(len(words)), chance.randrange(len(donor))
        words[at : at + chance.randrange(3)] = donor[start : start + chance.randrange(4)]
        result = checked(sql := " ".join(words), dialect)
        assert not any("crashed" in finding.message for finding in result.findings), sql
        assert all(finding.line in (1, None) for finding in result.findings), sql
