select
    client_id,
    client_name,
    segment,
    client_status,
    contact_name,
    contact_email,
    onboarded_date
from {{ ref('stg_billing__clients') }}
