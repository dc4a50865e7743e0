import base64
import json

import dagster
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from certification_pipeline.orchestration.bigquery import SandboxBigQuery
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline_tests.warehouses.bigquery.tools import (
    FEES,
    PASSES,
    PLAN,
    assignment,
    inconclusive,
    target,
)

ROBOT = "robot@acme-jobs.iam.gserviceaccount.com"


def key_of(account, server):
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return {
        "client_email": account,
        "private_key": pem.decode(),
        "token_uri": f"{server.url}/token",
    }


def test_the_resources_settings_apply_to_the_sandbox_and_to_dbt_alike(server):
    server.iam.grant(ROBOT, "jobUser", "acme-jobs")
    server.iam.grant(ROBOT, "dataViewer", "acme-prod")
    key = key_of(ROBOT, server)
    encoded = base64.b64encode(json.dumps(key).encode()).decode()

    @dagster.asset
    def certified(bigquery: SandboxBigQuery):
        warehouse = bigquery.open_warehouse(target(server), SandboxPolicy())
        assert warehouse.compile_output(assignment())["keyfile_json"] == key
        warehouse.authorize([FEES])
        with warehouse.session(assignment()) as session:
            assert session.run(PLAN)[PASSES].row["n"] == 0

    resource = SandboxBigQuery(project="acme-jobs", gcp_credentials=encoded)
    assert dagster.materialize([certified], resources={"bigquery": resource}).success
    assert [(job.member, job.reference["projectId"]) for job in server.jobs] == [
        (ROBOT, "acme-jobs")
    ]


def test_a_key_that_is_no_key_is_named_and_not_shown(server):
    with inconclusive("no_credentials", "gcp_credentials"):
        SandboxBigQuery(gcp_credentials="hunter2").open_warehouse(target(server), SandboxPolicy())
