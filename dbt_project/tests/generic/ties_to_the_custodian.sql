{# Each day's `basis_usd` adds up to what the custodian held in billable accounts.
   The days that the custodian may still restate are left out. #}
{% test ties_to_the_custodian(model, date_column) %}

with billed as (
    select {{ date_column }} as billed_date, sum(basis_usd) as billed_usd
    from {{ model }}
    where {{ date_column }} < current_date - {{ var('restatement_days') }}
    group by {{ date_column }}
),

held as (
    select
        balances.balance_date,
        sum(balances.securities_usd)
        + sum(case when schedules.bills_cash then balances.cash_usd else 0 end) as held_usd
    from {{ ref('stg_custodian__balances') }} as balances
    inner join {{ ref('stg_billing__accounts') }} as accounts
        on balances.account_id = accounts.account_id
    left join {{ ref('stg_billing__pricing_schedules') }} as schedules
        on accounts.schedule_id = schedules.schedule_id
    where balances.balance_date >= accounts.opened_date
        and balances.balance_date < coalesce(accounts.closed_date, date '9999-12-31')
    group by balances.balance_date
)

select billed.billed_date, billed.billed_usd, held.held_usd
from billed
left join held
    on billed.billed_date = held.balance_date
where billed.billed_usd <> coalesce(held.held_usd, 0)

{% endtest %}
