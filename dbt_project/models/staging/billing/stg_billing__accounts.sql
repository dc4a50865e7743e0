select
    id as account_id,
    client_id,
    schedule_id,
    lower(status) as account_status,
    opened_on as opened_date,
    closed_on as closed_date
from {{ source('billing', 'accounts') }}
