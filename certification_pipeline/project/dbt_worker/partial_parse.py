"""Lets dbt build on an earlier parse only where that gives what a full parse would.

dbt reads again the files that changed, and those that it knows to depend on them. It does not know
of a macro that is reached by a computed name or newly overridden, of YAML that was waiting for its
model, or of a test that was off only because its model was.
"""

from collections.abc import Callable, Mapping
from typing import Any
from unittest.mock import patch

from dbt.constants import DEFAULT_ENV_PLACEHOLDER
from dbt.parser.manifest import ManifestLoader
from dbt.parser.partial import PartialParsing

_READ_AGAIN_ALONE = ("model", "singular_test", "analysis")


def parse_with_care(parse: Callable[..., Any], environment: Mapping[str, str]) -> Any:
    """`parse` takes further flags, and gives the manifest."""
    read = ManifestLoader.read_manifest_for_partial_parse
    choose: Any = PartialParsing.get_parsing_files
    before = []

    def read_unless_a_variable_changed(loader: Any) -> Any:
        saved = read(loader)
        values = saved.env_vars.items() if saved else ()
        same = all(environment.get(name, DEFAULT_ENV_PLACEHOLDER) == was for name, was in values)
        return saved if same else None

    def choose_if_only_edited(parser: Any) -> Any:
        if not _only_edited(parser.file_diff, parser.saved_files):
            raise NotImplementedError  # on any error here, dbt parses in full
        before.append(_outline(parser.saved_manifest))
        return choose(parser)

    with (
        patch.object(ManifestLoader, read.__name__, read_unless_a_variable_changed),
        patch.object(PartialParsing, choose.__name__, choose_if_only_edited),
    ):
        try:
            manifest = parse()
            if before in ([], [_outline(manifest)]):
                return manifest
        except Exception:
            if not before:
                raise
    return parse("--no-partial-parse")


def _only_edited(changes: Mapping[str, Any], files: Mapping[str, Any]) -> bool:
    if changes["added"] or changes["deleted"] or changes["deleted_schema_files"]:
        return False
    return all(files[name].parse_file_type in _READ_AGAIN_ALONE for name in changes["changed"])


def _outline(manifest: Any) -> tuple[object, ...]:
    """What a `ref`, a `source` or a group's name can find, and what is switched off."""
    tables = {key for key in manifest.nodes if not key.startswith("test.")}
    return tables, set(manifest.sources), set(manifest.groups), set(manifest.disabled)
