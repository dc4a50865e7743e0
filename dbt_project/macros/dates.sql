{# A table with one row for each day, both ends included, in a column called `each_day`. #}
{% macro days_between(first_day, last_day) -%}
    {%- if target.type == 'bigquery' -%}
        unnest(generate_date_array({{ first_day }}, {{ last_day }})) as each_day
    {%- else -%}
        generate_series({{ first_day }}, {{ last_day }}, interval '1 day') as days (each_day)
    {%- endif -%}
{%- endmacro %}


{# A value for `partition_by`, which only BigQuery takes in this form. #}
{% macro daily_partitions(column) %}
    {{ return({'field': column, 'data_type': 'date'} if target.type == 'bigquery' else none) }}
{% endmacro %}
