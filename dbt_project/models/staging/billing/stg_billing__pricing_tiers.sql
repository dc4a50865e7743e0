select
    schedule_id,
    tier as tier_number,
    floor_amount as floor_usd,
    ceiling_amount as ceiling_usd,
    annual_rate
from {{ source('billing', 'pricing_tiers') }}
