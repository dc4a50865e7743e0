"""Lets dbt build on an earlier parse only where that gives what a full parse would.

dbt reads again the files that changed, and those that it knows to depend on them. It does not know
of a macro that is reached by a computed name or newly overridden, of YAML that was waiting for its
model, of a test that was off only because its model was, of the clock, or of an `env_var` in a
description.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from unittest.mock import patch

from dbt.artifacts.resources.base import FileHash
from dbt.constants import PARTIAL_PARSE_FILE_NAME
from dbt.parser.manifest import ManifestLoader
from dbt.parser.partial import PartialParsing

from .clock import ClockWatch
from .environment import Environment

_READ_AGAIN_ALONE = ("model", "singular_test", "analysis")
# dbt saves a hash for each package, and ignores those that name none. Ours start with this.
_VARIABLE = "$"
_clean_up: Any = ManifestLoader.cleanup_disabled


def parse_with_care(parse: Callable[[], Any], environment: Environment, target_path: Path) -> Any:
    """`parse` gives the manifest. It starts from, and leaves, a file in `target_path`."""
    read = ManifestLoader.read_manifest_for_partial_parse
    write: Any = ManifestLoader.write_manifest_for_partial_parse
    choose: Any = PartialParsing.get_parsing_files
    saved_file, outlines = target_path / PARTIAL_PARSE_FILE_NAME, []
    environment.names_asked.clear()

    def read_unless_a_variable_changed(loader: Any) -> Any:
        saved = read(loader)
        return saved if saved and _has_the_same_variables(saved, environment) else None

    def choose_if_only_edited(parser: Any) -> Any:
        if not _only_edited(parser.file_diff, parser.saved_files):
            raise NotImplementedError  # on any error here, dbt parses in full
        outlines.append(_outline(parser.saved_manifest))
        return choose(parser)

    def write_with_what_it_read(loader: Any) -> None:
        manifest = loader.manifest
        for name in environment.names_asked:
            manifest.state_check.project_hashes[_VARIABLE + name] = _hash(environment.get(name))
        for file in clock.files:
            manifest.files[file].checksum = FileHash.empty()  # so it counts as edited
        if clock.was_read:
            saved_file.unlink(missing_ok=True)
        else:
            write(loader)

    def parse_in_part() -> Any:
        """None if only a full parse can be trusted."""
        try:
            manifest = parse()
        except Exception:
            if not outlines:
                raise
            return None
        return manifest if outlines in ([], [_outline(manifest)]) else None

    with (
        ClockWatch() as clock,
        patch.object(ManifestLoader, "cleanup_disabled", _clean_up_only_what_is_new),
        patch.object(ManifestLoader, read.__name__, read_unless_a_variable_changed),
        patch.object(ManifestLoader, write.__name__, write_with_what_it_read),
        patch.object(PartialParsing, choose.__name__, choose_if_only_edited),
    ):
        if manifest := parse_in_part():
            return manifest
        saved_file.unlink(missing_ok=True)
        return parse()


def _clean_up_only_what_is_new(loader: Any) -> None:
    """A full parse leaves the tests of a disabled model among the nodes, so a partial one must."""
    nodes = loader.manifest.nodes
    kept_off = {
        key: nodes.pop(key)
        for key, node in list(nodes.items())
        if not node.config.enabled and node.created_at < loader.started_at
    }
    _clean_up(loader)
    nodes.update(kept_off)


def _has_the_same_variables(saved: Any, environment: Environment) -> bool:
    hashes = saved.state_check.project_hashes
    names = {key.removeprefix(_VARIABLE): key for key in hashes if key.startswith(_VARIABLE)}
    if any(hashes[key] != _hash(environment.get(name)) for name, key in names.items()):
        return False
    environment.values_read.update(filter(None, map(environment.get, names)))  # to be masked
    return True


def _hash(value: str | None) -> Any:
    return FileHash.from_contents(ascii(value))


def _only_edited(changes: Mapping[str, Any], files: Mapping[str, Any]) -> bool:
    if changes["added"] or changes["deleted"] or changes["deleted_schema_files"]:
        return False
    return all(files[name].parse_file_type in _READ_AGAIN_ALONE for name in changes["changed"])


def _outline(manifest: Any) -> tuple[object, ...]:
    """What a `ref`, a `source` or a group's name can find, and what is switched off."""
    tables = {key for key in manifest.nodes if not key.startswith("test.")}
    return tables, set(manifest.sources), set(manifest.groups), set(manifest.disabled)
