select client_id, name as client_name, name as "Legal Name", name as marital_status, 1 as "order"
from {{ ref('stg_clients') }}
