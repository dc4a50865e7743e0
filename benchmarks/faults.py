"""Known faults for the sample project, by the category that triage should give them."""

from collections.abc import Sequence
from dataclasses import dataclass

Edit = tuple[str, str, str]
"""A file, some text in it and what replaces that. With no text, the file is new."""

ACCRUALS, BASIS, INVOICE = "fct_fee_accrual_daily", "fct_fee_basis_daily", "fct_invoice"
CLIENT, ACCOUNT, SCHEDULE = "dim_client", "dim_account", "dim_pricing_schedule"
YAML = "models/marts/finance/_finance__models.yml"


@dataclass(frozen=True)
class Fault:
    label: str
    model: str
    edits: Sequence[Edit] = ()
    sql: str = ""
    """Run on production."""
    outage: str = ""
    after_a_close: bool = False
    """Of last month."""
    message: str = "FIN-300: Change the model"


def mart(model: str, old: str, new: str) -> Edit:
    return f"models/marts/finance/{model}.sql", old, new


def staging(table: str, old: str, new: str) -> Edit:
    return f"models/staging/billing/stg_billing__{table}.sql", old, new


def comment(model: str) -> Edit:
    """Changes the fingerprint and nothing else, so no rule can blame the data."""
    return mart(model, "select", "-- Read by the month-end close.\nselect")


def limit(setting: str) -> Edit:
    return "certification.yml", "  sandbox:\n", f"  sandbox:\n    {setting}\n"


def tested(after: str, test: str) -> Edit:
    return YAML, after, f"{after}\n        data_tests:\n          - {test}"


def logic(model: str, old: str, new: str) -> Fault:
    return Fault("model_logic_bug", model, [mart(model, old, new)])


def standard(model: str, old: str, new: str = "") -> Fault:
    return Fault("standards_violation", model, [(YAML, old, new)])


def data(model: str, sql: str, *edits: Edit) -> Fault:
    return Fault("upstream_data_issue", model, edits, sql)


def schema(model: str, sql: str, *edits: Edit) -> Fault:
    return Fault("upstream_schema_change", model, edits, sql)


def wrong_test(model: str, edit: Edit) -> Fault:
    return Fault("test_definition_wrong", model, [edit])


def transient(model: str, sql: str, *edits: Edit) -> Fault:
    return Fault("transient", model, edits, sql)


INVOICES, CLIENTS = "raw_billing.invoices", "raw_billing.clients"
INVOICE_REF = "{{ ref('stg_billing__invoices') }}"
GRAIN_TEST = "{combination_of_columns: [basis_date, client_id, schedule_id]}"
SLOW_VIEW = (
    "create table kept as from finance_staging.stg_billing__invoices; create or replace view"
    " finance_staging.stg_billing__invoices as from kept where invoice_id > (select {})"
)

FAULTS = {
    "misspelt_column": logic(ACCRUALS, "discounts.discount_rate", "discounts.discount_rat"),
    "misspelt_in_a_macro_call": logic(BASIS, "sum(billable_usd)", "sum(bilable_usd)"),
    "misspelt_join_key": logic(SCHEDULE, "tiers.schedule_id", "tiers.shcedule_id"),
    "misspelt_group_key": logic(BASIS, "by balance_date", "by balance_dates"),
    "misspelt_aggregate_input": logic(SCHEDULE, "max(annual_rate)", "max(anual_rate)"),
    "misspelt_cte_column": logic(
        "dim_date", "(year from calendar_date", "(year from calender_date"
    ),
    "misspelt_in_the_incremental_form": logic(ACCRUALS, "where basis_date", "where basis_dat"),
    "year_of_360_days": Fault("model_logic_bug", ACCRUALS, [("macros/fees.sql", "/ 365", "/ 360")]),
    "invented_column": logic(SCHEDULE, "max(annual_rate)", "max(basis_points)"),
    "inclusive_end_date": logic(ACCRUALS, "< discounts.valid_to", "<= discounts.valid_to"),
    "forgotten_end_date": logic(ACCRUALS, "and tiered.basis_date < discounts.valid_to", ""),
    "discount_subtracted_backwards": logic(ACCRUALS, "(1 - discount_rate)", "(discount_rate - 1)"),
    "extra_group_key": logic(
        BASIS, "client_id, schedule_id\n", "client_id, schedule_id, account_id\n"
    ),
    "status_in_capitals": logic(
        INVOICE, "invoice_status,", "upper(invoice_status) as invoice_status,"
    ),
    "amount_retyped": logic(INVOICE, "invoiced_usd", "invoiced_usd / 100 as invoiced_usd"),
    "filter_that_keeps_nothing": logic(
        INVOICE, INVOICE_REF, f"{INVOICE_REF} where invoice_status = 'PAID'"
    ),
    "owner_removed": standard(SCHEDULE, "owner: pricing@example.com, "),
    "placeholder_description": standard(INVOICE, "The amount due.", "TODO"),
    "contract_not_enforced": standard(
        SCHEDULE,
        "      meta: {owner: pricing",
        "      contract: {enforced: false}\n      meta: {owner: pricing",
    ),
    "grain_removed": standard(INVOICE, ", grain: [invoice_id]"),
    "grain_test_only_warns": standard(
        BASIS, GRAIN_TEST, f"{GRAIN_TEST}\n          config: {{severity: warn}}"
    ),
    "relationships_test_removed": standard(
        INVOICE,
        "      - relationships:\n          arguments: {to: ref('dim_client'), field: client_id}\n",
    ),
    "additivity_misspelt": standard(BASIS, "additivity: semi_additive", "additivity: semi"),
    "hard_coded_table": Fault(
        "standards_violation",
        INVOICE,
        [mart(INVOICE, INVOICE_REF, "finance_staging.stg_billing__invoices")],
    ),
    "final_star": Fault(
        "standards_violation",
        INVOICE,
        [(f"models/marts/finance/{INVOICE}.sql", "", f"select * from {INVOICE_REF}")],
    ),
    "unique_key_removed": Fault(
        "standards_violation",
        ACCRUALS,
        [mart(ACCRUALS, "unique_key=['accrual_date', 'client_id', 'schedule_id'],", "")],
    ),
    "commit_without_a_ticket": Fault(
        "standards_violation", CLIENT, [comment(CLIENT)], message="Tidy up"
    ),
    "macro_changed_without_a_ticket": Fault(
        "standards_violation",
        ACCRUALS,
        [("macros/fees.sql", " / 365", " / (365)")],
        message="Use UTF-8",
    ),
    "parent_changed_without_a_ticket": Fault(
        "standards_violation",
        INVOICE,
        [staging("invoices", "select", "select all")],
        message="Tidy",
    ),
    "closed_month_restated": Fault(
        "standards_violation",
        ACCRUALS,
        [("dbt_project.yml", "largest_discount: 0.25", "largest_discount: 0.15")],
        after_a_close=True,
    ),
    "invoice_loaded_twice": data(INVOICE, f"insert into {INVOICES} from {INVOICES} limit 3"),
    "amount_missing": data(INVOICE, f"update {INVOICES} set amount = null where client_id = 4"),
    "credit_note": data(INVOICE, f"update {INVOICES} set amount = -amount where client_id = 9"),
    "unknown_status": data(CLIENT, f"update {CLIENTS} set status = 'X?' where id = 2"),
    "orphan_account": data(
        ACCOUNT, "update raw_billing.accounts set client_id = 999 where id = 1001"
    ),
    "contact_missing": data(CLIENT, f"update {CLIENTS} set contact_email = null where id < 3"),
    "overlapping_discounts": data(ACCRUALS, "update raw_billing.discounts set valid_to = null"),
    "newest_day_is_corrupt": data(
        BASIS,
        "update raw_custodian.balances set securities_value = null"
        " where as_of = (select max(as_of) from raw_custodian.balances)",
    ),
    "source_emptied": data(INVOICE, f"delete from {INVOICES}"),
    "production_has_duplicates": data(
        ACCRUALS, f"insert into finance_marts.{ACCRUALS} from finance_marts.{ACCRUALS}"
    ),
    "production_is_doubled": data(
        ACCRUALS, f"update finance_marts.{ACCRUALS} set fee_usd = 2 * fee_usd"
    ),
    "production_is_negative": data(
        ACCRUALS, f"update finance_marts.{ACCRUALS} set fee_usd = -fee_usd"
    ),
    "production_is_emptied": data(INVOICE, f"delete from finance_marts.{INVOICE}"),
    "closed_month_edited": Fault(
        "upstream_data_issue",
        ACCRUALS,
        sql=f"update finance_marts.{ACCRUALS} set fee_usd = fee_usd - 0.01 where client_id = 1",
        after_a_close=True,
    ),
    "production_is_stale": data(
        BASIS, f"delete from finance_marts.{BASIS} where basis_date > current_date - 20"
    ),
    "duplicates_beside_a_comment": data(
        CLIENT, f"insert into {CLIENTS} from {CLIENTS} limit 2", comment(CLIENT)
    ),
    "nulls_beside_a_comment": data(
        INVOICE, f"update {INVOICES} set amount = null where client_id = 4", comment(INVOICE)
    ),
    "parent_drops_a_column": schema(CLIENT, "", staging("clients", "    segment,\n", "")),
    "parent_renames_a_column": schema(
        INVOICE, "", staging("invoices", "as issued_date", "as sent_date")
    ),
    "parent_renames_by_one_letter": schema(
        ACCOUNT, "", staging("accounts", "as closed_date", "as close_date")
    ),
    "parent_drops_a_join_key": schema(ACCRUALS, "", staging("discounts", "    valid_from,\n", "")),
    "source_drops_a_column": schema(CLIENT, f"alter table {CLIENTS} drop segment"),
    "source_renames_a_column": schema(
        INVOICE, f"alter table {INVOICES} rename amount to amount_due"
    ),
    "source_retypes_an_amount": schema(INVOICE, f"alter table {INVOICES} alter amount type double"),
    "source_retypes_a_date": schema(
        CLIENT, f"alter table {CLIENTS} alter onboarded_on type varchar"
    ),
    "retyped_beside_a_comment": schema(
        INVOICE, f"alter table {INVOICES} alter issued_on type timestamp", comment(INVOICE)
    ),
    "open_accounts_must_be_closed": wrong_test(
        ACCOUNT, tested("Null while the account is open.", "not_null")
    ),
    "one_invoice_a_month": wrong_test(
        INVOICE, tested("The first day of the month that is billed.", "unique")
    ),
    "one_client_a_segment": wrong_test(CLIENT, tested("such as pension or endowment.", "unique")),
    "real_status_left_out": wrong_test(
        INVOICE, (YAML, "[issued, paid, disputed]", "[issued, paid]")
    ),
    "expected_fee_mistyped": wrong_test(
        ACCRUALS, (YAML.replace("models.yml", "unit_tests.yml"), " fee_usd: 40}", " fee_usd: 400}")
    ),
    "wrong_parent": wrong_test(
        INVOICE,
        (YAML, "ref('dim_client'), field: client_id", "ref('dim_account'), field: account_id"),
    ),
    "test_names_no_column": wrong_test(
        INVOICE,
        ("tests/assert_due.sql", "", "select 1 from {{ ref('fct_invoice') }} where amount < 0"),
    ),
    "comparison_the_wrong_way_round": wrong_test(
        ACCRUALS,
        (
            "tests/assert_net.sql",
            "",
            "select * from {{ ref('fct_fee_accrual_daily') }} where fee_usd < gross_fee_usd",
        ),
    ),
    "filter_on_a_past_year": wrong_test(
        BASIS,
        (YAML, GRAIN_TEST, f"{GRAIN_TEST}\n          config: {{where: year(basis_date) = 2000}}"),
    ),
    "database_locked": Fault("transient", INVOICE, outage="locked"),
    "database_being_replaced": Fault("transient", CLIENT, outage="missing"),
    "catalog_down": Fault("transient", ACCOUNT, outage="catalog"),
    "catalog_down_after_a_change": Fault(
        "transient", INVOICE, [comment(INVOICE)], outage="catalog"
    ),
    "slow_warehouse": transient(
        INVOICE,
        SLOW_VIEW.format("min(hash(range)) % 9 from range(1e12::bigint)"),
        limit("timeout_seconds: 1"),
    ),
    "short_of_memory": transient(
        INVOICE,
        SLOW_VIEW.format("count(distinct range) % 9 from range(1e9::bigint)"),
        limit("memory_limit_mb: 64"),
    ),
    "parent_being_rebuilt": transient(BASIS, "drop table finance_marts.dim_account"),
    "own_table_not_built_yet": transient(SCHEDULE, f"drop table finance_marts.{SCHEDULE}"),
}
