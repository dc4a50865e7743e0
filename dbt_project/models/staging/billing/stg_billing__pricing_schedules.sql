select
    id as schedule_id,
    name as schedule_name,
    bills_cash,
    minimum_annual_fee as minimum_annual_fee_usd
from {{ source('billing', 'pricing_schedules') }}
