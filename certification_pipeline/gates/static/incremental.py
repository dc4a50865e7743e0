"""Rules on how an incremental model is built."""

from collections.abc import Iterator

from certification_pipeline.gates.static.subject import Breach, Subject
from certification_pipeline.rules import rule

# `predicates` is dbt's older name for `incremental_predicates`.
_PARTITION_FILTERS = ("require_partition_filter", "incremental_predicates", "predicates")


@rule("static", waivable=True)
def incremental_unique_key(subject: Subject) -> Iterator[Breach]:
    """An incremental model has a `unique_key`, unless its strategy replaces whole partitions
    (`insert_overwrite`, `microbatch`).

    Without one, a run that is repeated adds the same rows again.

    Set `unique_key` to the model's grain.
    """
    model = subject.model
    replaces = model.config.get("incremental_strategy") in ("insert_overwrite", "microbatch")
    if model.materialized == "incremental" and not (model.unique_key or replaces):
        yield Breach(f"{model.label} is incremental and has no `unique_key`.", subject.at_config())


@rule("static", waivable=True)
def incremental_partition_filter(subject: Subject) -> Iterator[Breach]:
    """An incremental model has a partition column (`partition_by` or `event_time`), and limits
    what is scanned with `require_partition_filter`, `incremental_predicates` or `microbatch`.

    Otherwise every run, and every test of it, reads the table's whole history.

    Declare the partition column, and filter on it in `incremental_predicates`.
    """
    model = subject.model
    if model.materialized != "incremental":
        return
    in_batches = model.config.get("incremental_strategy") == "microbatch"
    if not model.partitioning:
        message = f"{model.label} is incremental and has no partition column."
        yield Breach(message, subject.at_config())
    elif not (in_batches or any(map(model.config.get, _PARTITION_FILTERS))):
        column = model.partitioning.column
        message = f"Nothing limits which partitions of `{column}` a run of {model.label} scans."
        remedy = "Set `incremental_predicates` or `require_partition_filter`, or use `microbatch`."
        yield Breach(message, subject.at_config(), column, remedy)
