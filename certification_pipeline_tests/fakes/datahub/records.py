"""Metadata as ingestion writes it. A list of these fills the server, or is a metadata file."""

from hashlib import sha256

STAMP = {"time": 0, "actor": "urn:li:corpuser:ingestion"}


def dataset_urn(name, platform="bigquery", env="PROD"):
    return f"urn:li:dataset:(urn:li:dataPlatform:{platform},{name},{env})"


def record(urn, **aspects):
    return [
        {
            "entityType": urn.split(":")[2],
            "entityUrn": urn,
            "changeType": "UPSERT",
            "aspectName": name,
            "aspect": {"json": value},
        }
        for name, value in aspects.items()
    ]


def tags(*names):
    return {"tags": [{"tag": f"urn:li:tag:{name}"} for name in names]}


def table(name, columns=("id",), platform="bigquery", env="PROD", reads=(), owner=None, **aspects):
    """`columns` is names, or a mapping from each name to its tags. `reads` is URNs."""
    aspects.setdefault("status", {"removed": False})
    if columns:
        aspects["schemaMetadata"] = {
            "schemaName": name,
            "platform": f"urn:li:dataPlatform:{platform}",
            "version": 0,
            "hash": "",
            "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
            "fields": [
                {
                    "fieldPath": column,
                    "nativeDataType": "STRING",
                    "type": {"type": {"com.linkedin.schema.StringType": {}}},
                    "globalTags": tags(*columns[column] if isinstance(columns, dict) else ()),
                }
                for column in columns
            ],
        }
    if reads:
        aspects["upstreamLineage"] = {
            "upstreams": [{"dataset": urn, "type": "TRANSFORMED"} for urn in reads]
        }
    return record(dataset_urn(name, platform, env), **aspects, **_owned(owner))


def dashboard(title, reads, owner=None):
    info = {
        "title": title,
        "description": "",
        "datasets": list(reads),
        "lastModified": {"created": STAMP, "lastModified": STAMP},
    }
    urn = f"urn:li:dashboard:(looker,{title.lower().replace(' ', '_')})"
    return record(urn, dashboardInfo=info, **_owned(owner))


def query(sql, reads):
    return record(
        f"urn:li:query:{sha256(sql.encode()).hexdigest()[:16]}",
        queryProperties={
            "statement": {"value": sql, "language": "SQL"},
            "source": "SYSTEM",
            "created": STAMP,
            "lastModified": STAMP,
        },
        querySubjects={"subjects": [{"entity": urn} for urn in reads]},
    )


def _owned(owner):
    owners = [{"owner": f"urn:li:corpGroup:{owner}", "type": "TECHNICAL_OWNER"}]
    return {"ownership": {"owners": owners}} if owner else {}
