select
    o.* exclude (status),
    c.* exclude (client_id),
    2 * o.amount as doubled
from {{ ref('orders') }} as o join {{ ref('stg_clients') }} as c using (client_id)
