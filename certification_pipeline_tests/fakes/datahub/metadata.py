"""What the server holds. It shares no code with the product, and the SDK's schemas judge it."""

import json
from collections import defaultdict

from datahub.emitter.aspect import ASPECT_MAP, TIMESERIES_ASPECT_MAP
from datahub.emitter.serialization_helper import post_json_transform
from datahub.metadata.schema_classes import KEY_ASPECTS
from datahub.metadata.urns import Urn


class Rejected(Exception):
    """A request that a real server would refuse."""


def kind_of(urn):
    return urn.split(":")[2]


def require_aspect(kind, name):
    key = KEY_ASPECTS.get(kind)
    if key is None or name not in (key.ASPECT_NAME, *key.ASPECT_INFO["entityAspects"]):
        raise Rejected(f"Unknown aspect {name} for entity {kind}")


class Metadata:
    def __init__(self):
        self.entities = {}
        self.series = defaultdict(dict)
        """By URN and aspect, the events by time: one of the same time replaces another."""

    def ingest(self, proposal):
        urn, name = proposal["entityUrn"], proposal["aspectName"]
        if Urn.from_string(urn).entity_type != proposal["entityType"]:
            raise Rejected(f"{urn} is no {proposal['entityType']}")
        require_aspect(kind_of(urn), name)
        body = proposal["aspect"]
        value = body["json"] if "json" in body else json.loads(body["value"])
        if proposal["changeType"] == "PATCH" and name == "globalTags":
            value = self._patched_tags(urn, value)
        elif proposal["changeType"] != "UPSERT":
            raise Rejected(f"{proposal['changeType']} of {name} is not served here")
        _validate(name, value)
        if name in TIMESERIES_ASPECT_MAP:
            self.series[urn, name][value["timestampMillis"]] = value
        else:  # a write to any URN creates it
            self.entities.setdefault(urn, {})[name] = value

    def _patched_tags(self, urn, patch):
        keys = patch["arrayPrimaryKeys"]["tags"]
        held = self.entities.get(urn, {}).get("globalTags", {}).get("tags", [])
        for change in patch["patch"]:
            _, field, *path = change["path"].split("/")
            if field != "tags":
                raise Rejected(f"globalTags has no {field}")
            tag = path[keys.index("tag")].replace("~1", "/").replace("~0", "~")
            held = [each for each in held if each["tag"] != tag]
            held += [change["value"]] if change["op"] == "add" else []
        return {"tags": held}

    def aspect(self, urn, name):
        """None where there is none. Every entity that exists has its key."""
        if urn in self.entities and name == KEY_ASPECTS[kind_of(urn)].ASPECT_NAME:
            key = Urn.from_string(urn).to_key_aspect()
            return dict(key.to_obj())
        return self.entities.get(urn, {}).get(name)

    def live(self):
        """What search finds: the entities that are not soft-deleted."""
        return {
            urn: aspects
            for urn, aspects in sorted(self.entities.items())
            if not aspects.get("status", {}).get("removed")
        }

    def lineage(self, urn, direction):
        """Each entity that can be reached, and in how many steps."""
        neighbours = defaultdict(list)
        for child, aspects in self.live().items():
            for parent in _parents(aspects):
                near, far = (parent, child) if direction == "DOWNSTREAM" else (child, parent)
                neighbours[near].append(far)
        degrees, pending = {urn: 0}, [urn]
        for near in pending:
            for far in neighbours[near]:
                if far not in degrees:
                    degrees[far] = degrees[near] + 1
                    pending.append(far)
        return {found: degree for found, degree in degrees.items() if degree}


def _parents(aspects):
    yield from (up["dataset"] for up in aspects.get("upstreamLineage", {}).get("upstreams", ()))
    chart, board = aspects.get("chartInfo", {}), aspects.get("dashboardInfo", {})
    yield from (each["string"] for each in chart.get("inputs") or ())
    yield from (*board.get("datasets", ()), *board.get("charts", ()))
    for edges in (chart.get("inputEdges"), board.get("datasetEdges"), board.get("chartEdges")):
        yield from (edge["destinationUrn"] for edge in edges or ())


def _validate(name, value):
    try:
        valid = ASPECT_MAP[name].from_obj(post_json_transform(value)).validate()
    except Exception as error:
        raise Rejected(f"{name} does not match its schema: {error}") from error
    if not valid:
        raise Rejected(f"{name} does not match its schema")
