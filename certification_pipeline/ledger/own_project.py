"""A ledger serves one dbt project. A second would mark the models of the first as removed."""

from collections.abc import Set
from contextlib import suppress

from certification_pipeline import yaml_text
from certification_pipeline.errors import InputError
from certification_pipeline.ledger.heads import Head
from certification_pipeline.ledger.store import Ledger
from certification_pipeline.project.files import PROJECT_FILE
from certification_pipeline.project.git import Repository


def require_its_name(ledger: Ledger, repository: Repository, commit: str) -> None:
    """The project has the recorded name, or had it at the recorded head and is renamed since."""
    if not (last := ledger.last_head()):
        return
    names = {last.project} if last.project else {n.split(".")[1] for n in ledger.nodes_at_head()}
    if names and not any(_name_at(repository, each) in names for each in (commit, last.commit)):
        raise _another_project(ledger, last)


def require_a_node_in_common(ledger: Ledger, repository: Repository, nodes: Set[str]) -> None:
    """The projects of two repositories may have one name."""
    last, known = ledger.last_head(), ledger.nodes_at_head()
    if last and known and nodes.isdisjoint(known) and not repository.resolve(last.commit):
        raise _another_project(ledger, last)


def _name_at(repository: Repository, commit: str) -> str | None:
    with suppress(InputError):
        settings = yaml_text.load(repository.read(commit, PROJECT_FILE) or b"", PROJECT_FILE)
        return str(settings.get("name")) if isinstance(settings, dict) else None
    return None


def _another_project(ledger: Ledger, last: Head) -> InputError:
    which = f"another project, `{last.project}`" if last.project else "another project"
    return InputError(
        f"The ledger {ledger.name} belongs to {which}. Give each project its own with --ledger. "
        f"If this project was only renamed, fetch its history as far as {last.commit[:8]}."
    )
