select accrual_date, client_id, schedule_id, gross_fee_usd, fee_usd
from {{ ref('fct_fee_accrual_daily') }}
where fee_usd > gross_fee_usd
