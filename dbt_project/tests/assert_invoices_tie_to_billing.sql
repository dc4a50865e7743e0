-- Each billing run in the table has as many invoices as the billing system sent, for as much.
with booked as (
    select billing_month, issued_date, count(*) as invoices, sum(invoiced_usd) as total_usd
    from {{ ref('fct_invoice') }}
    group by billing_month, issued_date
),

sent as (
    select billing_month, issued_date, count(*) as invoices, sum(invoiced_usd) as total_usd
    from {{ ref('stg_billing__invoices') }}
    group by billing_month, issued_date
)

select booked.billing_month, booked.issued_date, booked.total_usd, sent.total_usd as sent_usd
from booked
left join sent
    on booked.billing_month = sent.billing_month
    and booked.issued_date = sent.issued_date
where booked.invoices <> coalesce(sent.invoices, 0) or booked.total_usd <> sent.total_usd
