"""With a metadata file as the catalog, publishing writes another for `datahub ingest`."""

import json

import pytest

from certification_pipeline.errors import InputError
from certification_pipeline.publish import publish, require_destination
from certification_pipeline.settings import Settings
from certification_pipeline_tests.publish.scene import FEES, GREEN, TABLES, gates


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "catalog.json").write_text(json.dumps(TABLES))
    return Settings(catalog=str(tmp_path / "catalog.json"), state_dir=tmp_path / "state")


def written(settings):
    return settings.state_dir / "datahub-models.json"


def test_datahub_ingest_loads_the_file_into_a_server(story, settings, hub, tmp_path):
    from datahub.ingestion.run.pipeline import Pipeline

    story.run(gates=gates())
    assert publish(story.ledger, settings).complete
    recipe = {
        "source": {"type": "file", "config": {"path": str(written(settings))}},
        "sink": {"type": "file", "config": {"filename": str(tmp_path / "loaded.json")}},
    }
    pipeline = Pipeline.create(recipe, no_progress=True)  # the command would look for upgrades too
    pipeline.run()
    pipeline.raise_from_status(raise_warnings=True)
    hub.add(json.loads((tmp_path / "loaded.json").read_text()))
    assert (hub.health(FEES), hub.tags(FEES)) == (GREEN, ["gold", "Certified"])


def test_a_later_file_takes_back_what_an_earlier_one_gave(story, settings, hub):
    story.run(gates=gates())
    for _ in ("certified", "lapsed"):
        publish(story.ledger, settings)
        hub.add(json.loads(written(settings).read_text()))
        story.head(fct_fees="b")
    assert (hub.health(FEES), hub.tags(FEES)) == (GREEN | {"certified": "FAILURE"}, ["gold"])


def test_the_file_ends_with_its_only_word_on_the_tag(story, settings):
    for verdict in ("certified", "failed", "certified"):
        story.run(verdict=verdict)
        publish(story.ledger, settings)
    *others, last = json.loads(written(settings).read_text())
    assert "globalTags" not in {record["aspectName"] for record in others}
    assert [change["op"] for change in last["aspect"]["json"]["patch"]] == ["add"]


@pytest.mark.parametrize("damage", [None, "", '[{"entityUrn": 1', "[1]", "{}"])
def test_a_lost_or_damaged_file_is_written_again(story, settings, tmp_path, damage):
    story.run(gates=gates())
    publish(story.ledger, settings)
    path, whole = written(settings), len(json.loads(written(settings).read_text()))
    path.unlink() if damage is None else path.write_text(damage)
    assert publish(story.ledger, settings).complete
    assert len(json.loads(path.read_text())) == whole
    assert json.loads((tmp_path / "catalog.json").read_text()) == TABLES


def test_dbts_catalog_is_no_destination(tmp_path):
    (tmp_path / "catalog.json").write_text('{"nodes": {}, "sources": {}}')
    with pytest.raises(InputError, match="nowhere to publish"):
        require_destination(Settings(catalog=str(tmp_path / "catalog.json")))
