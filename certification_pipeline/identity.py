"""Who is acting, for the record. It is a claim by the machine, not a proof."""

import getpass
import os
from pathlib import Path

from certification_pipeline.project.git import Repository


def current_user() -> str:
    name = (
        os.environ.get("CERTIFY_USER")
        or os.environ.get("GITHUB_ACTOR")
        or Repository(Path()).ask("config", "user.email")
        or getpass.getuser()
    )
    return os.fsencode(name).decode(errors="replace")  # the environment may hold any bytes
