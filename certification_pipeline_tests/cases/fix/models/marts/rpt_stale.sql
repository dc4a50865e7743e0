select order_id as Number, amount / 3 as third from {{ ref('orders') }}
