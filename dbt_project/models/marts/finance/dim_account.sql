select
    account_id,
    client_id,
    schedule_id,
    account_status,
    opened_date,
    closed_date
from {{ ref('stg_billing__accounts') }}
