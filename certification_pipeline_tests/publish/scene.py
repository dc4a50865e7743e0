"""The datasets of the models in `Story`."""

from certification_pipeline.publish import publish
from certification_pipeline.report import GATES, GateResult
from certification_pipeline.settings import Settings
from certification_pipeline_tests.fakes.datahub import dataset_urn, table, tags

FEES = dataset_urn("prod.marts.fct_fees")
FEES_IN_DBT = dataset_urn("prod.marts.fct_fees", "dbt")
REPORT = dataset_urn("prod.marts.rpt_fees")
TABLES = [
    *table("prod.marts.fct_fees", globalTags=tags("gold")),
    *table("prod.marts.fct_fees", platform="dbt"),
    *table("prod.marts.rpt_fees"),
]
GREEN = dict.fromkeys(
    ("static_gates", "catalog", "sandbox", "traceability", "certified"), "SUCCESS"
)


def gates(**statuses):
    """All four, passed unless named."""
    return [
        GateResult(gate=gate, status=statuses[gate], reason=f"Why {gate}.", reason_code="why")
        if gate in statuses
        else GateResult(gate=gate, status="passed")
        for gate in GATES
    ]


def deliver(story, hub, **options):
    return publish(story.ledger, Settings(catalog=hub.url), **options)
