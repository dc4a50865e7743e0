

select * replace (2 * amount as amount) from {{ ref('orders') }}
