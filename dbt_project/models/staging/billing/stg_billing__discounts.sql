{% set largest = rate(var('largest_discount')) %}

select
    id as discount_id,
    client_id,
    case when rate > {{ largest }} then {{ largest }} else rate end as discount_rate,
    valid_from,
    coalesce(valid_to, date '9999-12-31') as valid_to
from {{ source('billing', 'discounts') }}
