"""What the command line and Dagster call."""

import os
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from certification_pipeline.errors import InputError
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.policy.datahub import DataHubPolicy
from certification_pipeline.publish.delivery import Delivery
from certification_pipeline.publish.destinations import is_writable, open_destination
from certification_pipeline.publish.labels import publish_labels
from certification_pipeline.publish.notifications import awaits_triage, notify_owners
from certification_pipeline.publish.sql_outcomes import record_outcomes
from certification_pipeline.report import Report
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from certification_pipeline.gates.catalog.outcomes import DatasetOutcome

MODELS_FILE = "datahub-models.json"
SQL_FILE = "datahub-sql.json"

NOWHERE = "There is nowhere to publish to. Give --catalog a DataHub URL or a DataHub metadata file."


def require_destination(settings: Settings) -> None:
    """For a command to call before it does work that it could not publish."""
    if not is_writable(settings.catalog_source) and not _webhook_url():
        raise InputError(NOWHERE)


def publish(
    ledger: Ledger,
    settings: Settings,
    subjects: Collection[str] | None = None,
    *,
    policy: DataHubPolicy | None = None,
    await_triage: bool = False,
    take_over: bool = False,
) -> Delivery:
    """Make DataHub agree with the ledger, and tell owners what they have not heard.

    Safe to repeat, and does nothing where there is neither a DataHub nor a webhook.
    `subjects` defaults to every model that the ledger knows, and `policy` to that
    of the latest certification, so that a branch's policy cannot move the label.
    With `await_triage`, news of a failure waits a while for its triage.
    With `take_over`, labels that another ledger published are replaced.
    """
    has_catalog, webhook_url = is_writable(settings.catalog_source), _webhook_url()
    states = ledger.states()
    chosen = [s for s in (states if subjects is None else subjects) if s in states]
    delivery = Delivery()
    if has_catalog and (policy := policy or _latest_policy(ledger, states.values())):
        with open_destination(settings, MODELS_FILE, policy) as destination:
            delivery = publish_labels(ledger, destination, policy, chosen, take_over)
    if webhook_url:
        ready = [s for s in chosen if not (await_triage and awaits_triage(states[s], ledger.now()))]
        notify_owners(ledger, webhook_url, ready, delivery)
    return delivery


def publish_after(report: Report, settings: Settings) -> Delivery | None:
    """None after a rehearsal, which publishes nothing."""
    if all(result.mode == "rehearsal" for result in report.results):
        return None
    with Ledger.of(settings) as ledger:
        # Not only these models: the head that the run saw may have withdrawn other labels.
        return publish(ledger, settings)


def publish_sql(settings: Settings, outcomes: Mapping[str, Sequence["DatasetOutcome"]]) -> Delivery:
    """Record what the catalog gate found in each SQL file on the datasets that it is about."""
    if not is_writable(settings.catalog_source):
        raise InputError(NOWHERE)
    with open_destination(settings, SQL_FILE) as destination:
        return record_outcomes(destination, outcomes, datetime.now(UTC))


def _webhook_url() -> str:
    return os.environ.get("CERTIFY_WEBHOOK_URL", "").strip()


def _latest_policy(ledger: Ledger, states: Collection[ModelState]) -> DataHubPolicy | None:
    started = [state.schedule.last_started for state in states if state.schedule.last_started]
    latest = max(started, key=lambda run: run.started_at, default=None)
    if not (run := latest and ledger.run(latest.run_id)):
        return None
    stored = run.start.policy.get("datahub", {})  # a later release may have stored more keys
    return DataHubPolicy(
        **{key: stored[key] for key in DataHubPolicy.model_fields if key in stored}
    )
