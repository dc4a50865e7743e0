select client_id from {{ ref('orders') }}
