"""Publishing as seen from the client alone, so that it can be put to a real DataHub.

It also runs on the loopback server, which keeps this file working. See docs/untested.md.
"""

import os
from datetime import UTC, datetime

import pytest

from certification_pipeline.catalogs.datahub.connection import Connection
from certification_pipeline.catalogs.datahub.server import ServerStore
from certification_pipeline.ledger import ParsedHead
from certification_pipeline.ledger.events import ModelAtHead
from certification_pipeline.policy.datahub import DataHubPolicy
from certification_pipeline.publish import publish
from certification_pipeline.publish.updates import Mark, assertions_of
from certification_pipeline.settings import Settings
from certification_pipeline_tests.ledger.story import Story, descendants, uid
from certification_pipeline_tests.publish.scene import gates

POLICY = DataHubPolicy(tag="CertifyLiveTest")
LIVE = pytest.param(
    "live",
    marks=[
        pytest.mark.live,
        pytest.mark.skipif(
            not os.environ.get("LIVE_DATAHUB_SCRATCH_TABLE"),
            reason="LIVE_DATAHUB_SCRATCH_TABLE is not set",
        ),
    ],
)


@pytest.fixture(params=["loopback", LIVE])
def place(request, monkeypatch):
    """A server's URL, and the platform and name of a table that may be written to."""
    if request.param == "loopback":
        return request.getfixturevalue("hub").url, "bigquery", "prod.marts.fct_fees"
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", os.environ.get("LIVE_DATAHUB_TOKEN", ""))
    return os.environ["LIVE_DATAHUB_URL"], *os.environ["LIVE_DATAHUB_SCRATCH_TABLE"].split(":", 1)


def test_a_label_is_given_withdrawn_and_retired(place, tmp_path):
    url, platform, relation = place
    story, fees = Story(f"sqlite:///{tmp_path}/ledger.db", datetime.now(UTC)), uid("fct_fees")
    model = ModelAtHead(fingerprint="a", name="fct_fees", relation=relation, platform=platform)
    store = ServerStore(Connection(url))

    def after_publishing():
        """Whether the dataset has the tag, and how many assertions it shows."""
        delivery = publish(story.ledger, Settings(catalog=url), policy=POLICY)
        assert delivery.complete, delivery.lines()
        dataset = Mark.of(story.state().delivery.published[delivery.destination]).dataset
        statuses = store.aspects("assertion", [a.urn for a in assertions_of(dataset)], ["status"])
        return (
            f"urn:li:tag:{POLICY.tag}" in str(store.aspects("dataset", [dataset], ["globalTags"])),
            sum(not aspects["status"].get("removed") for aspects in statuses.values()),
        )

    with story.ledger:
        head = ParsedHead({fees: "a"}, {fees: model}, descendants)
        story.ledger.record_head(story.new_commit(), story.tick(), head)
        story.run(gates=gates())
        assert after_publishing() == (True, 5)
        story.ledger.hold(fees, "the live test", "To see the tag go.")
        assert after_publishing() == (False, 5)
        story.head()
        assert after_publishing() == (False, 0)
