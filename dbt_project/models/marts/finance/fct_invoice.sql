select
    invoice_id,
    client_id,
    billing_month,
    issued_date,
    invoice_status,
    invoiced_usd
from {{ ref('stg_billing__invoices') }}
