"""Keeps one comment on the pull request up to date."""

from collections.abc import Mapping
from functools import cached_property
from itertools import count
from typing import Any
from urllib.parse import quote

import requests

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason

MAX_BYTES = 65_000  # GitHub takes 65,536 characters, and the marker needs some
_PAGE = 100
_SECONDS = 20


class Comment:
    def __init__(self, environ: Mapping[str, str], number: int, key: str) -> None:
        """`key` tells apart the comments of several projects in one repository."""
        self._api = environ.get("GITHUB_API_URL", "")
        self._token = environ.get("GITHUB_TOKEN", "").strip()
        self._issues = f"/repos/{environ.get('GITHUB_REPOSITORY')}/issues"
        self._thread = f"{self._issues}/{number}/comments"
        self._marker = f"<!-- certify {quote(key).replace('-', '%2D')[:400]} -->\n"

    def write(self, text: str, only_if_there: bool = False) -> None:
        if not (self._api and self._token):
            raise Inconclusive(Reason.NO_COMMENT, "GITHUB_TOKEN or GITHUB_API_URL is not set.")
        body = {"body": self._marker + text}
        if earlier := self._find():
            self._call("PATCH", f"{self._issues}/comments/{earlier}", json=body)
        elif not only_if_there:
            self._call("POST", self._thread, json=body)

    def _find(self) -> int | None:
        for page in count(1):
            comments = self._call("GET", self._thread, params={"per_page": _PAGE, "page": page})
            for comment in comments:
                is_marked = (comment["body"] or "").startswith(self._marker)
                if is_marked and self._is_us(comment["user"]):
                    return int(comment["id"])
            if len(comments) < _PAGE:
                break
        return None

    def _is_us(self, user: Any) -> bool:
        """Anyone can post the marker, and could then rewrite the verdict under it."""
        return bool(user) and (user["type"] == "Bot" or user["id"] == self._own_id)

    @cached_property
    def _own_id(self) -> int | None:
        try:
            return int(self._call("GET", "/user")["id"])
        except Inconclusive:  # a workflow's own token is no user
            return None

    def _call(self, method: str, path: str, **given: Any) -> Any:
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        try:
            answer = requests.request(
                method, self._api + path, headers=headers, timeout=_SECONDS, **given
            )
            if answer.ok:
                return answer.json()
        except requests.RequestException as error:  # its text may hold the token
            why = f"GitHub gave no usable answer ({type(error).__name__})."
            raise Inconclusive(Reason.NO_COMMENT, why) from None
        why = f"GitHub answered HTTP {answer.status_code}."
        if answer.status_code in (403, 404):
            why += " The token needs `pull-requests: write`, which a fork's never has."
        raise Inconclusive(Reason.NO_COMMENT, why)
