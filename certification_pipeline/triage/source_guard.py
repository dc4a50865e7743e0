"""What a patch may do to a dbt project's source. This is checked before anything renders it."""

import re
from collections.abc import Collection
from itertools import zip_longest
from typing import Any

from jinja2 import Environment, TemplateSyntaxError

from certification_pipeline import yaml_text
from certification_pipeline.errors import InputError
from certification_pipeline.triage.patches import Rejected

_NAME = r"""(?:'[\w.-]+'|"[\w.-]+")"""
_RELATION = re.compile(rf"\{{\{{-?(ref|source)\({_NAME}(,{_NAME})?(,(v|version)=\d+)?\)-?\}}\}}")
_WORDS = re.compile(r"\w+|\S")


def check_source(
    path: str, before: str, after: str, certified: str | None, bad_names: Collection[str]
) -> None:
    if path.endswith((".yml", ".yaml")):
        if _declared(before, path) != _declared(after, path) or _tags(before) != _tags(after):
            raise Rejected(f"it changes a test, unit test, contract or config in {path}")
    elif not path.endswith(".sql"):
        raise Rejected(f"{path} is not SQL")
    elif _configs(before) != _configs(after):
        raise Rejected(f"it changes the config() of {path}")
    elif not (
        _only_drops_calls(_tags(before), _tags(after))
        or (certified is not None and _tags(after) == _tags(certified))
        or changes_only(bad_names, before, after)
    ):
        raise Rejected("it adds or changes Jinja other than ref() and source()")


def changes_only(names: Collection[str], before: str, after: str) -> bool:
    """Whether nothing differs but that some of these names, in lower case, became other names."""
    pairs = zip_longest(_WORDS.findall(before), _WORDS.findall(after), fillvalue="")
    return all(old == new or (old.lower() in names and new.isidentifier()) for old, new in pairs)


def _tags(text: str) -> list[str]:
    """Each piece of Jinja without its spaces, but for plain `ref()` and `source()` calls."""
    tags: list[str] = []
    try:
        for _, kind, value in Environment(autoescape=False).lex(text):
            if kind.endswith("_begin"):
                tags.append("")
            if kind not in ("data", "whitespace"):
                tags[-1] += value.strip()
    except TemplateSyntaxError as error:
        raise Rejected("its Jinja cannot be read") from error
    return [tag for tag in tags if not _RELATION.fullmatch(tag)]


def _configs(text: str) -> list[str]:
    return [tag for tag in _tags(text) if re.search(r"\bconfig\b", tag)]


def _only_drops_calls(before: list[str], after: list[str]) -> bool:
    def statements(tags: list[str]) -> list[str]:
        return [tag for tag in tags if not tag.startswith("{{")]

    remaining = iter(before)
    return statements(before) == statements(after) and all(tag in remaining for tag in after)


def _declared(text: str, path: str) -> Any:
    def without_descriptions(value: Any, is_entry: bool) -> Any:
        if isinstance(value, list):
            return [without_descriptions(item, is_entry) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: without_descriptions(item, key in ("models", "columns", "versions"))
            for key, item in value.items()
            if not (is_entry and key == "description")
        }

    try:
        return without_descriptions(yaml_text.load(text.encode(), path), is_entry=False)
    except InputError as error:
        raise Rejected(f"it leaves {path} unreadable") from error
