{{ config(event_time='basis_date', partition_by=daily_partitions('basis_date')) }}

select
    balance_date as basis_date,
    client_id,
    schedule_id,
    count(*) as account_count,
    {{ money('sum(billable_usd)') }} as basis_usd
from {{ ref('int_billable_balances') }}
group by balance_date, client_id, schedule_id
