with tiers as (
    select
        schedule_id,
        count(*) as tier_count,
        max(annual_rate) as highest_annual_rate
    from {{ ref('stg_billing__pricing_tiers') }}
    group by schedule_id
)

select
    schedules.schedule_id,
    schedules.schedule_name,
    schedules.bills_cash,
    schedules.minimum_annual_fee_usd,
    tiers.tier_count,
    tiers.highest_annual_rate
from {{ ref('stg_billing__pricing_schedules') }} as schedules
left join tiers
    on schedules.schedule_id = tiers.schedule_id
