-- What each account is billed on, for the days on which it was open.
select
    balances.balance_date,
    accounts.account_id,
    accounts.client_id,
    accounts.schedule_id,
    balances.securities_usd
    + case when schedules.bills_cash then balances.cash_usd else 0 end as billable_usd
from {{ ref('stg_custodian__balances') }} as balances
inner join {{ ref('dim_account') }} as accounts
    on balances.account_id = accounts.account_id
inner join {{ ref('dim_pricing_schedule') }} as schedules
    on accounts.schedule_id = schedules.schedule_id
where balances.balance_date >= accounts.opened_date
    and (accounts.closed_date is null or balances.balance_date < accounts.closed_date)
