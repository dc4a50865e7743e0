"""The GraphQL API: executed over DataHub's real schema where that is at hand."""

import gzip
import json
import re
from functools import cache

import graphql

from certification_pipeline_tests.fakes.datahub.metadata import Rejected, kind_of
from certification_pipeline_tests.support import PUBLIC_DATA

SCHEMAS = PUBLIC_DATA / "datahub-graphql"
_TYPE_NAMES = {"query": "QueryEntity", "corpuser": "CorpUser", "schemaField": "SchemaFieldEntity"}


@cache
def real_schema(version):
    path = SCHEMAS / f"{version}.json.gz"
    if not path.exists():
        return None
    introspection = json.loads(gzip.decompress(path.read_bytes()))
    return graphql.build_client_schema(introspection, assume_valid=True)


@cache
def _checked(version, text):
    document, schema = graphql.parse(text), real_schema(version)
    return document, graphql.validate(schema, document) if schema else []


def execute(roots, version, request):
    document, errors = _checked(version, request["query"])
    if errors:
        return {"errors": [{"message": f"Validation error: {e.message}"} for e in errors]}
    variables, name = request.get("variables") or {}, request.get("operationName")
    if schema := real_schema(version):
        return graphql.execute(schema, document, roots, None, variables, name).formatted
    fragments = {d.name.value: d for d in document.definitions if d.kind == "fragment_definition"}
    operation = graphql.get_operation_ast(document, name)
    return {"data": _select(roots, operation.selection_set, fragments, variables)}


def _select(value, selections, fragments, variables):
    """With no schema to go by, give the fields that were asked for."""
    if value is None or selections is None:
        return value
    if isinstance(value, list):
        return [_select(item, selections, fragments, variables) for item in value]
    answer = {}
    for node in selections.selections:
        if node.kind == "field":
            name = node.name.value
            inner = value.get(name) if isinstance(value, dict) else getattr(value, name)
            if callable(inner):
                given = {a.name.value: a.value for a in node.arguments}
                inner = inner(
                    None,
                    **{k: graphql.value_from_ast_untyped(v, variables) for k, v in given.items()},
                )
            _merge(
                answer,
                {
                    (node.alias or node.name).value: _select(
                        inner, node.selection_set, fragments, variables
                    )
                },
            )
        else:
            fragment = fragments[node.name.value] if node.kind == "fragment_spread" else node
            condition = fragment.type_condition.name.value
            if condition == "Entity" or value.get("__typename", condition) == condition:
                _merge(answer, _select(value, fragment.selection_set, fragments, variables))
    return answer


def _merge(into, more):
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(into.get(key), dict):
            _merge(into[key], value)
        else:
            into[key] = value


class Roots:
    def __init__(self, metadata, page_size):
        self._metadata = metadata
        self._page_size = page_size

    def me(self, _):
        return {"corpUser": self._entity("urn:li:corpuser:certify")}

    def entity(self, _, urn):
        return self._entity(urn) if urn in self._metadata.entities else None

    dataset = entity

    def searchAcrossEntities(self, _, input):
        return _paged(self._search(input), input, "searchResults")

    def scrollAcrossEntities(self, _, input):
        return self._scrolled(self._search(input), input)

    def searchAcrossLineage(self, _, input):
        return _paged(self._lineage(input), input, "searchResults")

    def scrollAcrossLineage(self, _, input):
        if not (input.get("searchFlags") or {}).get("skipCache"):
            raise Rejected("Lineage was read from a cache that may be a day old")
        return self._scrolled(self._lineage(input), input)

    def listQueries(self, _, input):
        about = {"entity": input.get("datasetUrn")}
        found = [
            self._entity(urn)
            for urn, aspects in self._metadata.live().items()
            if about in aspects.get("querySubjects", {}).get("subjects", ())
        ]
        return _paged(found, input, "queries")

    def _search(self, search):
        words = re.findall(r"\w+", search["query"].removeprefix("/q").lower())
        platforms = [
            value
            for either in search.get("orFilters") or ()
            for rule in either["and"]
            if rule["field"] == "platform"
            for value in rule["values"]
        ]
        return [
            {"entity": self._entity(urn), "matchedFields": []}
            for urn in self._metadata.live()
            if _type_of(urn) in (search.get("types") or ["DATASET", "CHART", "DASHBOARD"])
            and (not platforms or any(f"({platform}," in urn for platform in platforms))
            and all(word in urn.lower() for word in words)
        ]

    def _lineage(self, search):
        found = self._metadata.lineage(search["urn"], search["direction"])
        return [{"entity": self._entity(urn), "degree": steps} for urn, steps in found.items()]

    def _scrolled(self, hits, search):
        start = int(search.get("scrollId") or 0)
        end = start + min(search["count"], self._page_size)
        page = _paged(hits, {"start": start, "count": end - start}, "searchResults")
        return page | {"nextScrollId": str(end) if end < len(hits) else None}

    def _entity(self, urn):
        kind, aspects = kind_of(urn), self._metadata.entities.get(urn, {})
        name = urn.split(":", 3)[3]
        entity = {
            "__typename": _TYPE_NAMES.get(kind, kind[0].upper() + kind[1:]),
            "urn": urn,
            "type": _type_of(urn),
            "name": name,
            "username": name,
        }
        if kind == "dataset":
            return entity | self._dataset(urn, aspects)
        if kind in ("chart", "dashboard"):
            tool, _, own_id = name.strip("()").partition(",")
            title = aspects.get(f"{kind}Info", {}).get("title", own_id)
            platform = self._entity(f"urn:li:dataPlatform:{tool}")
            entity |= {"tool": tool, f"{kind}Id": own_id, "platform": platform}
            return entity | {"properties": {"name": title}}
        if kind == "query":
            subjects = aspects["querySubjects"]["subjects"]
            entity["subjects"] = lambda _: [
                {"dataset": self._entity(s["entity"])} for s in subjects
            ]
            return entity | {"properties": aspects["queryProperties"]}
        return entity

    def _dataset(self, urn, aspects):
        platform, name, _ = urn.partition("(")[2].split(",")
        usage = self._metadata.series.get((urn, "datasetUsageStatistics"), {}).values()
        buckets = [{"metrics": {"topSqlQueries": each.get("topSqlQueries")}} for each in usage]
        fields = [
            {
                "nullable": False,
                "recursive": False,
                **field,
                "type": "STRING",
                "tags": self._tags(field),
            }
            for field in aspects.get("schemaMetadata", {}).get("fields", ())
        ]
        description = aspects.get("datasetProperties", {}).get("description")
        return {
            "name": name,
            "platform": self._entity(platform),
            "properties": {"name": name, "description": description},
            "schemaMetadata": {"name": name, "platformUrn": platform, "fields": fields},
            "tags": self._tags(aspects),
            "usageStats": {"buckets": buckets},
        }

    def _tags(self, holder):
        held = (holder.get("globalTags") or {}).get("tags", ())
        return {"tags": [{"tag": self._entity(each["tag"])} for each in held]}


def _type_of(urn):
    kind = kind_of(urn).replace("corpuser", "corpUser")
    return re.sub("([A-Z])", r"_\1", kind).upper()


def _paged(items, page, key):
    start, count = page.get("start") or 0, page.get("count") or 10
    if start + count > 10_000 and key == "queries":
        raise Rejected("Result window is too large")
    shown = items[start : start + count]
    return {"start": start, "count": len(shown), "total": len(items), key: shown}
