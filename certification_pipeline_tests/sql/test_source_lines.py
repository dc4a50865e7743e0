import pytest

from certification_pipeline.sql.source_lines import source_line

SOURCE = """{{ config(
    materialized='table') }}
{# amount is in cents #}
{% set kinds = ['card', 'wire'] %}
select
    amount,
    {% for kind in kinds %}
    sum({{ kind }}_fee) as {{ kind }},
    max(paid_at),
    {% endfor %}
    {{ dollars('tax') }} as tax_usd,
    {{ audit_columns() }}
from {{ ref('payments') }}
where amount > 0
"""
COMPILED = """

select
    amount,
    sum(card_fee) as card,
    max(paid_at),
    sum(wire_fee) as wire,
    max(paid_at),
    round(
      tax / 100
    ) as tax_usd,
    loaded_at
from `prod`.`finance`.`payments`
where amount > 0
"""


@pytest.mark.parametrize(
    ("line", "name", "expected"),
    [
        (4, "amount", 6),
        (14, "amount", 14),
        (5, "card_fee", 8),
        (8, "paid_at", 9),
        (10, "tax", 11),
        (12, "loaded_at", 12),
        (13, "prod.finance.payments", 13),
        (None, "amount", 6),
        (999, None, 14),
    ],
)
def test_a_compiled_line_leads_to_the_line_that_wrote_it(line, name, expected):
    assert source_line(SOURCE, COMPILED, line, name) == expected
    assert source_line(SOURCE.replace("\n", "\r\n"), COMPILED, line, name) == expected


def test_without_source_text_the_first_line_stands_for_the_file():
    assert source_line("", COMPILED, 4, "amount") == 1
