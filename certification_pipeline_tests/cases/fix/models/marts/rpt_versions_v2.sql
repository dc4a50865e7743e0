select cast(order_id as varchar) as order_id, day from {{ ref('orders') }}
