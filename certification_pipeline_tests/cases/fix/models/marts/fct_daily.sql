{{ config(materialized='incremental', unique_key=['day', 'client_id']) }}
select day, client_id, sum(amount) as amount from {{ ref('orders') }}
{% if is_incremental() %} where day >= (select max(day) from {{ this }}) {% endif %}
group by all
