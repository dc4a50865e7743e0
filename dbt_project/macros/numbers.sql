{# An exact number. BigQuery takes no precision in a cast, and DuckDB needs one. #}
{% macro exact(value, precision, scale) -%}
    {%- set type = 'numeric' if target.type == 'bigquery' else 'decimal(%d, %d)' % (precision, scale) -%}
    cast(round({{ value }}, {{ scale }}) as {{ type }})
{%- endmacro %}


{% macro money(amount) -%}
    {{ exact(amount, 18, 2) }}
{%- endmacro %}


{% macro rate(fraction) -%}
    {{ exact(fraction, 9, 6) }}
{%- endmacro %}
