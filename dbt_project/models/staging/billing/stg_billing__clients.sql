select
    id as client_id,
    legal_name as client_name,
    segment,
    lower(status) as client_status,
    contact_name,
    lower(contact_email) as contact_email,
    onboarded_on as onboarded_date
from {{ source('billing', 'clients') }}
