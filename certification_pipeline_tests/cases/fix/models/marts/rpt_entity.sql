select order_id, day from {{ ref('orders') }}
