"""One asset for each model. Materialising it certifies the model, and never builds it."""

from collections import Counter
from collections.abc import Iterator

import dagster as dg

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.orchestration import checks
from certification_pipeline.orchestration.certifier import CERTIFIER, certifier_of
from certification_pipeline.orchestration.checks import CERTIFIED, GATE_OF_CHECK
from certification_pipeline.orchestration.dbt_assets import Index
from certification_pipeline.orchestration.deployment import GROUP, POOL, Deployment

Events = Iterator[dg.AssetCheckResult | dg.MaterializeResult[None]]

_INPUTS = {"model": dg.In(dg.Nothing)}
_OUTPUTS = dict.fromkeys(
    ("certificate", *checks.DESCRIPTIONS), dg.Out(dg.Nothing, is_required=False)
)


def keys_of(index: Index) -> dict[str, dg.AssetKey]:
    """dagster-dbt may give two models one key, as it does versions with one alias."""
    keys = {s: dg.AssetKey(["certification", *index.assets[s].key]) for s in index.owners}
    uses = Counter(key.to_python_identifier() for key in keys.values())
    return {
        subject: key
        if uses[key.to_python_identifier()] == 1
        else dg.AssetKey([*key.path, subject.removeprefix("model.").replace(".", "_")])
        for subject, key in keys.items()
    }


def certification_assets(deployment: Deployment) -> list[dg.AssetsDefinition]:
    return [_asset(deployment, subject) for subject in deployment.keys]


def _asset(deployment: Deployment, subject: str) -> dg.AssetsDefinition:
    """What `multi_asset` would make of it, in half the time, which thousands of models notice."""
    key, index = deployment.keys[subject], deployment.index
    model = dg.AssetKey(index.assets[subject].key)

    def certify(context: dg.AssetExecutionContext):  # type: ignore[no-untyped-def]  # Dagster reads the annotation
        selected = {check.name for check in context.selected_asset_check_keys}
        if context.selected_asset_keys or selected & {"sandbox", CERTIFIED}:
            yield from _certify(deployment, subject, context)
        else:
            yield from _rehearse(deployment, subject, selected, context)

    op = dg.op(
        name=key.to_python_identifier(),
        ins=_INPUTS,
        out=_OUTPUTS,
        pool=POOL,
        required_resource_keys={CERTIFIER},
    )
    spec = dg.AssetSpec(
        key,
        deps=[model],
        description="Materialising this certifies the dbt model. It never builds it.",
        group_name=GROUP,
        metadata={"dbt model": subject, "owner": index.owners[subject] or "unowned"},
        skippable=True,
    )
    return dg.AssetsDefinition(
        node_def=op(certify),
        specs=[spec],
        keys_by_input_name={"model": model},
        keys_by_output_name={"certificate": key},
        check_specs_by_output_name={
            name: dg.AssetCheckSpec(name, asset=key, description=text, blocking=name == CERTIFIED)
            for name, text in checks.DESCRIPTIONS.items()
        },
        can_subset=True,
    )


def _certify(deployment: Deployment, subject: str, context: dg.AssetExecutionContext) -> Events:
    key = deployment.keys[subject]
    try:
        result, why = certifier_of(context).certify(subject, context), None
    except (Inconclusive, InputError) as refusal:
        result, why = None, str(refusal)
    with deployment.ledger() as ledger:
        label = checks.label_check(ledger.state(subject), ledger.now(), ledger.run)
        if result and result.verdict == "certified" and context.selected_asset_keys:
            yield dg.MaterializeResult(asset_key=key, metadata=checks.certificate(result))
        # A check that says nothing would go on showing its last result.
        for name in GATE_OF_CHECK:
            shown = checks.gate_check(name, result) if result else checks.not_run(name, why)
            yield shown.as_result(key)
        deployment.publish(ledger, [subject])
    if result and result.mode_reason:
        label = label.with_remark(
            f"This run was a rehearsal, which moves no label. {result.mode_reason}"
        )
    yield label.as_result(key)
    if label.passed and not (result and result.verdict in ("certified", "passed")):
        problem = why or checks.what_went_wrong(result)
        raise dg.Failure(f"This run did not certify it, and its label stands. {problem}")


def _rehearse(
    deployment: Deployment, subject: str, selected: set[str], context: dg.AssetExecutionContext
) -> Events:
    key, gates = deployment.keys[subject], [GATE_OF_CHECK[name] for name in selected]
    try:
        result = certifier_of(context).rehearse(subject, gates, context)
    except (Inconclusive, InputError) as refusal:
        yield from (checks.not_run(name, str(refusal)).as_result(key) for name in selected)
        raise dg.Failure(str(refusal)) from None
    yield from (checks.gate_check(name, result).as_result(key) for name in selected)
