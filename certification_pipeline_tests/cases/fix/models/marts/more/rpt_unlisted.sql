select client_id, day, amount from {{ ref('orders') }}
