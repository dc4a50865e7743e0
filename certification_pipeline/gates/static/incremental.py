"""Rules on how an incremental model is built."""

from collections.abc import Iterator

from certification_pipeline.gates.static.subject import Breach, Subject
from certification_pipeline.rules import rule

# `predicates` is dbt's older name for `incremental_predicates`.
_PARTITION_FILTERS = ("require_partition_filter", "incremental_predicates", "predicates")
_REPLACE_PARTITIONS = ("insert_overwrite", "microbatch")


@rule("static", waivable=True, on_if=lambda policy: policy.static.incremental.require_unique_key)
def incremental_unique_key(subject: Subject) -> Iterator[Breach]:
    """An incremental model has a `unique_key`, unless its strategy replaces whole partitions
    (`insert_overwrite`, `microbatch`). Under `append`, dbt ignores the key, so it does not count.

    Without one, a run that is repeated adds the same rows again.

    Set `unique_key` to the model's grain, with the strategy `merge` or `delete+insert`.
    """
    model = subject.model
    if not model.is_incremental or model.incremental_strategy in _REPLACE_PARTITIONS:
        return
    if not model.unique_key:
        yield Breach(f"{model.label} is incremental and has no `unique_key`.", subject.at_config())
    elif model.incremental_strategy == "append":
        message = f"{model.label} has the strategy `append`, under which dbt ignores `unique_key`."
        yield Breach(message, subject.at_config())


@rule(
    "static", waivable=True, on_if=lambda policy: policy.static.incremental.require_partition_filter
)
def incremental_partition_filter(subject: Subject) -> Iterator[Breach]:
    """An incremental model has a partition column (`partition_by` or `event_time`). If it merges
    new rows into its table, `incremental_predicates` or `require_partition_filter` limits which of
    that table's partitions the merge reads.

    A filter under `is_incremental()` limits the model's inputs, and not the merge's target. So
    each run would still search the table's whole history for the keys.

    Declare the partition column, and filter on it in `incremental_predicates`.
    """
    model = subject.model
    if not model.is_incremental:
        return
    merges = model.incremental_strategy not in (*_REPLACE_PARTITIONS, "append")
    if not model.partitioning:
        message = f"{model.label} is incremental and has no partition column."
        yield Breach(message, subject.at_config())
    elif merges and not any(map(model.config.get, _PARTITION_FILTERS)):
        column = model.partitioning.column
        message = (
            f"Each run of {model.label} merges into its whole table: nothing limits which"
            f" partitions of `{column}` are read in the merge's target."
        )
        remedy = (
            "Set `incremental_predicates` or `require_partition_filter`, or use `microbatch`."
            " A filter under `is_incremental()` limits only the inputs."
        )
        yield Breach(message, subject.at_config(), column, remedy)
