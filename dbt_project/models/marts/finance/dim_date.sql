-- Runs a year past the newest balance, so nobody ever has to extend it.
with bounds as (
    select
        min(balance_date) as first_day,
        max(balance_date) + 366 as last_day
    from {{ ref('stg_custodian__balances') }}
),

calendar as (
    select cast(each_day as date) as calendar_date
    from bounds
    cross join {{ days_between('bounds.first_day', 'bounds.last_day') }}
)

select
    calendar_date,
    calendar_date - cast(extract(day from calendar_date) - 1 as integer) as billing_month,
    cast(extract(quarter from calendar_date) as bigint) as calendar_quarter,
    cast(extract(year from calendar_date) as bigint) as calendar_year
from calendar
