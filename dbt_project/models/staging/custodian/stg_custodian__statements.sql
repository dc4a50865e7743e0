select
    as_of as statement_date,
    signed_off_on as signed_off_date
from {{ source('custodian', 'statements') }}
