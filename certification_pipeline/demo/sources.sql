-- The sample's raw tables, on DuckDB. Every date counts from the variable `today`.
-- Remainders stand in for random numbers, so that one day always gives the same rows.

create schema if not exists raw_billing;
create schema if not exists raw_custodian;

create or replace table raw_billing.clients as
select
    id,
    concat_ws(
        ' ',
        ['Alder', 'Birch', 'Cedar', 'Elm', 'Hazel', 'Larch', 'Maple', 'Rowan'][id % 8 + 1],
        ['Harbour', 'Valley', 'Ridge', 'County', 'Lakes'][id % 5 + 1],
        ['Pension Fund', 'Endowment', 'Insurance'][id % 3 + 1]
    ) as legal_name,
    ['pension', 'endowment', 'insurer'][id % 3 + 1] as segment,
    if(id % 13 = 0, 'LEAVING', 'ACTIVE') as status,
    'Contact ' || id as contact_name,
    'Contact' || id || '@example.com' as contact_email,
    getvariable('today') - cast(400 + id * 37 as integer) as onboarded_on
from generate_series(1, 40) as clients (id);

create or replace table raw_billing.pricing_schedules (
    id bigint, name varchar, bills_cash boolean, minimum_annual_fee decimal(18, 2)
);
insert into raw_billing.pricing_schedules values
    (1, 'Active equity', true, 25000),
    (2, 'Fixed income', true, 15000),
    (3, 'Index', false, 10000);

create or replace table raw_billing.pricing_tiers (
    schedule_id bigint,
    tier bigint,
    floor_amount decimal(18, 2),
    ceiling_amount decimal(18, 2),
    annual_rate decimal(9, 6)
);
insert into raw_billing.pricing_tiers values
    (1, 1, 0, 10000000, 0.0075),
    (1, 2, 10000000, 50000000, 0.006),
    (1, 3, 50000000, null, 0.0045),
    (2, 1, 0, 25000000, 0.0035),
    (2, 2, 25000000, null, 0.0025),
    (3, 1, 0, null, 0.0008);

create or replace table raw_billing.accounts as
select
    1000 + n as id,
    (n - 1) % 40 + 1 as client_id,
    n * n % 7 % 3 + 1 as schedule_id,
    if(n % 29 = 0, 'CLOSED', 'OPEN') as status,
    getvariable('today') - cast(if(n > 96, n - 70, 200 + n) as integer) as opened_on,
    if(n % 29 = 0, getvariable('today') - 20, null) as closed_on
from generate_series(1, 100) as accounts (n);

-- Three clients moved to a new discount three days ago. Its first day is the old one's `valid_to`.
create or replace table raw_billing.discounts (
    id bigint, client_id bigint, rate decimal(9, 6), valid_from date, valid_to date
);
insert into raw_billing.discounts values
    (1, 7, 0.05, getvariable('today') - 368, getvariable('today') - 3),
    (2, 7, 0.1, getvariable('today') - 3, null),
    (3, 18, 0.1, getvariable('today') - 368, getvariable('today') - 3),
    (4, 18, 0.125, getvariable('today') - 3, null),
    (5, 31, 0.15, getvariable('today') - 368, getvariable('today') - 3),
    (6, 31, 0.1, getvariable('today') - 3, null),
    (7, 12, 0.2, getvariable('today') - 45, null);

create or replace table raw_custodian.balances as
select
    id as account_id,
    getvariable('today') - cast(age as integer) as as_of,
    cast(
        (id * 7919 % 47 + 1) * (100000000 - age * 21013 + id * age * 104729 % 900001) * 0.01
        as decimal(18, 2)
    ) as securities_value,
    cast((id * 15485863 + age * 32452843) % 40000000 * 0.01 as decimal(18, 2)) as cash_value
from raw_billing.accounts
cross join generate_series(1, 90) as days (age)
order by as_of, account_id;

-- The late source: it ends two days before the balances do.
create or replace table raw_custodian.statements as
select
    getvariable('today') - cast(age as integer) as as_of,
    as_of + 3 as signed_off_on
from generate_series(3, 90) as days (age);

create or replace table raw_billing.invoices as
select
    50000 + (3 - age) * 100 + id as id,
    id as client_id,
    cast(date_trunc('month', getvariable('today')) - to_months(age) as date) as period_start,
    last_day(period_start) + 1 as issued_on,
    case when id % 17 = 0 then 'DISPUTED' when age = 1 then 'ISSUED' else 'PAID' end as status,
    cast((400000 + id * 611953 % 2800000 - age * 9173) * 0.01 as decimal(18, 2)) as amount
from raw_billing.clients
cross join generate_series(1, 2) as months (age)
order by all;
