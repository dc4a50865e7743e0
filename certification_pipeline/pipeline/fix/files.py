"""The files that `fix` changes. Each is written wholly or not at all."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from certification_pipeline.errors import InputError
from certification_pipeline.pipeline.fix import entries
from certification_pipeline.pipeline.fix.draft import Draft
from certification_pipeline.pipeline.fix.yaml_editing import Unwritable, content_of, rewritten
from certification_pipeline.project.graph import Project


@dataclass(frozen=True)
class EditedFile:
    path: str
    old: str
    new: str


def read(root: Path, path: str) -> str:
    """With its line endings and its byte order mark. A file that does not exist is empty."""
    try:
        return (root / path).read_bytes().decode() if (root / path).exists() else ""
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def changes(drafts: Sequence[Draft], project: Project, root: Path) -> Iterator[EditedFile]:
    by_file = defaultdict(list)
    for draft in (draft for draft in drafts if draft.edits):
        by_file[entries.yaml_path(draft.model, project)].append(draft)
    for path, together in by_file.items():
        if (new := _edited(old := read(root, path), together, path)) != old:
            yield EditedFile(path, old, new)
    for draft in drafts:
        if draft.sql:
            yield EditedFile(draft.model.path, read(root, draft.model.path), draft.sql)


def write(changed: Sequence[EditedFile], root: Path) -> None:
    """All are first written beside their files, so that a full disk changes none."""
    with ExitStack() as stack:
        staged = {}
        for change in changed:
            file = (root / change.path).resolve()
            if read(root, change.path) != change.old:
                raise InputError(f"{change.path} was edited meanwhile, so nothing was written.")
            if file.exists() and not os.access(file, os.W_OK):
                raise InputError(f"{change.path} is read-only, so nothing was written.")
            staged[file] = beside = file.with_name(f".{uuid4().hex}.tmp")
            stack.callback(beside.unlink, missing_ok=True)
            try:
                beside.write_bytes(change.new.encode())
                if file.exists():
                    shutil.copymode(file, beside)
            except OSError as error:
                cause = f"Cannot write {change.path}: {error.strerror}."
                raise InputError(f"{cause} Nothing was written.") from error
        for file, beside in staged.items():
            beside.replace(file)


def _edited(text: str, drafts: Sequence[Draft], path: str) -> str:
    """Together, so that they can share an anchor. Failing that, each that can be written."""
    try:
        content = content_of(text, path)
        for draft in drafts:
            entries.apply(draft, content)
        return rewritten(text, content, path)
    except Unwritable as why:
        if len(drafts) == 1:
            drafts[0].changed.clear()
            drafts[0].sql = None
            drafts[0].declined.append(f"Anything in {path}: {why}.")
            return text
    for draft in drafts:
        text = _edited(text, [draft], path)
    return text
