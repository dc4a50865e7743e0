select
    account_id,
    as_of as balance_date,
    securities_value as securities_usd,
    cash_value as cash_usd
from {{ source('custodian', 'balances') }}
