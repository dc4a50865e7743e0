select
    id as invoice_id,
    client_id,
    period_start as billing_month,
    issued_on as issued_date,
    lower(status) as invoice_status,
    amount as invoiced_usd
from {{ source('billing', 'invoices') }}
