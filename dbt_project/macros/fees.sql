{# The part of an amount that falls within a tier. The top tier has no ceiling. #}
{% macro amount_in_tier(amount, floor, ceiling) -%}
    greatest(least({{ amount }}, coalesce({{ ceiling }}, {{ amount }})) - {{ floor }}, 0)
{%- endmacro %}


{# One day of a yearly fee, on the Actual/365 convention. #}
{% macro daily_share(annual_fee) -%}
    {{ money(annual_fee ~ ' / 365') }}
{%- endmacro %}
