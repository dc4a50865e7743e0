"""Who holds which permission, on a project, a dataset or a table."""

import base64
import json
from collections import defaultdict

from certification_pipeline_tests.fakes.bigquery.errors import ApiError

_VIEWER = {
    "bigquery.datasets.get",
    "bigquery.routines.get",
    "bigquery.tables.createSnapshot",
    "bigquery.tables.export",
    "bigquery.tables.get",
    "bigquery.tables.getData",
    "bigquery.tables.list",
    "bigquery.tables.replicateData",
    "resourcemanager.projects.get",
}
ROLES = {
    "jobUser": {"bigquery.jobs.create", "resourcemanager.projects.get"},
    "user": {"bigquery.jobs.create", "bigquery.datasets.create", "bigquery.tables.list"},
    "dataViewer": _VIEWER,
    "dataEditor": _VIEWER
    | {f"bigquery.tables.{verb}" for verb in ("create", "delete", "update", "updateData")}
    | {"bigquery.datasets.create", "bigquery.routines.create", "bigquery.models.create"},
}


def signer_of(jwt):
    return json.loads(base64.urlsafe_b64decode(jwt.split(".")[1] + "=="))["iss"]


class Iam:
    def __init__(self):
        self.tokens = {}
        self._grants = defaultdict(set)

    def grant(self, member, role, resource):
        """`role` is a key of ROLES or one permission; `resource` is `project[.dataset[.table]]`."""
        self._grants[member, resource] |= ROLES.get(role, {role})

    def revoke(self, member, role, resource):
        self._grants[member, resource] -= ROLES.get(role, {role})

    def held(self, member, resource):
        parts = resource.split(".")
        levels = (".".join(parts[:depth]) for depth in range(1, len(parts) + 1))
        return set().union(*(self._grants[member, level] for level in levels))

    def require(self, member, permission, resource):
        if permission not in self.held(member, resource):
            raise ApiError(
                "accessDenied",
                f"Access Denied: Permission {permission} denied on {resource} "
                "(or it may not exist).",
            )

    def member(self, authorization):
        token = (authorization or "").removeprefix("Bearer ")
        if token.count(".") == 2:  # a service account may sign its own
            return signer_of(token)
        if token not in self.tokens:
            raise ApiError("authError", "Request had invalid authentication credentials.")
        return self.tokens[token]

    def issue_token(self, member):
        token = f"token-{len(self.tokens)}"
        self.tokens[token] = member
        return token
