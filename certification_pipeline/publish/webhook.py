"""A Slack-compatible incoming webhook. Its URL is a secret, so no message may quote it."""

import html
import re

import requests

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason

TIMEOUT_SECONDS = 5
MAX_LINE_CHARACTERS = 600

_BROADCAST = re.compile(r"(?<!\w)@(?=(?:all|channel|everyone|here)\b)", re.IGNORECASE)


def plain(text: str) -> str:
    """One line that can neither mention anyone nor disguise a link."""
    line = " ".join(text.split())[:MAX_LINE_CHARACTERS]
    return _BROADCAST.sub("@\N{ZERO WIDTH SPACE}", html.escape(line, quote=False))


def post(url: str, text: str) -> None:
    message = {"text": text, "mrkdwn": False, "unfurl_links": False}
    try:
        response = requests.post(url, json=message, timeout=TIMEOUT_SECONDS, allow_redirects=False)
    except (requests.RequestException, ValueError) as error:
        raise _undelivered(f"could not be reached ({type(error).__name__})") from None
    if response.status_code >= 300:
        raise _undelivered(f"answered HTTP {response.status_code}")
    if response.content.lstrip().startswith(b"<"):
        raise _undelivered("answered with a web page, such as a login page")


def _undelivered(what: str) -> Inconclusive:
    return Inconclusive(Reason.WEBHOOK_UNDELIVERED, f"The webhook in CERTIFY_WEBHOOK_URL {what}.")
