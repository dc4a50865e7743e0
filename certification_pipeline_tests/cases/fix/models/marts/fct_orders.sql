with final as (
    select * from {{ ref('int_orders') }}  -- not this *, from here
)

select * from final
