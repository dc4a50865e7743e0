"""Names and values as PostgreSQL's SQL spells them."""

from sqlglot import exp

DIALECT = "postgres"


def quoted(*parts: str) -> str:
    return ".".join(exp.to_identifier(part, quoted=True).sql(DIALECT) for part in parts)


def string(text: str) -> str:
    return exp.Literal.string(text).sql(DIALECT)
