{% set first_open_day = 'current_date - ' ~ var('restatement_days') %}

{{
    config(
        materialized='incremental',
        incremental_strategy='merge',
        unique_key=['accrual_date', 'client_id', 'schedule_id'],
        incremental_predicates=['DBT_INTERNAL_DEST.accrual_date >= ' ~ first_open_day],
        on_schema_change='fail',
        event_time='accrual_date',
        partition_by=daily_partitions('accrual_date')
    )
}}

with basis as (
    select basis_date, client_id, schedule_id, basis_usd
    from {{ ref('fct_fee_basis_daily') }}
    {% if is_incremental() %}
    where basis_date >= {{ first_open_day }}
    {% endif %}
),

-- Each tier's rate applies only to the part of the basis that falls within it.
tiered as (
    select
        basis.basis_date,
        basis.client_id,
        basis.schedule_id,
        basis.basis_usd,
        sum(
            {{ amount_in_tier('basis.basis_usd', 'tiers.floor_usd', 'tiers.ceiling_usd') }}
            * tiers.annual_rate
        ) as tiered_fee_usd
    from basis
    left join {{ ref('stg_billing__pricing_tiers') }} as tiers
        on basis.schedule_id = tiers.schedule_id
    group by basis.basis_date, basis.client_id, basis.schedule_id, basis.basis_usd
),

priced as (
    select
        tiered.basis_date,
        tiered.client_id,
        tiered.schedule_id,
        tiered.basis_usd,
        {{ money('greatest(tiered.tiered_fee_usd, schedules.minimum_annual_fee_usd)') }} as annual_fee_usd,
        coalesce(discounts.discount_rate, 0) as discount_rate
    from tiered
    left join {{ ref('dim_pricing_schedule') }} as schedules
        on tiered.schedule_id = schedules.schedule_id
    left join {{ ref('stg_billing__discounts') }} as discounts
        on tiered.client_id = discounts.client_id
        and tiered.basis_date >= discounts.valid_from
        and tiered.basis_date < discounts.valid_to
)

select
    basis_date as accrual_date,
    client_id,
    schedule_id,
    basis_usd,
    {{ rate('discount_rate') }} as discount_rate,
    {{ daily_share('annual_fee_usd') }} as gross_fee_usd,
    {{ daily_share(money('annual_fee_usd * (1 - discount_rate)')) }} as fee_usd
from priced
