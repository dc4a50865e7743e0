"""Makes a YAML file say something more, by splicing text at the parser's positions.

Loading a file and dumping it again would change its indentation, its quotes and its long lines.
"""

from typing import Any

from certification_pipeline import yaml_text
from certification_pipeline.errors import InputError
from certification_pipeline.pipeline.fix.yaml_editing.document import Document
from certification_pipeline.pipeline.fix.yaml_editing.splices import Splicer, Unwritable

__all__ = ["Unwritable", "content_of", "rewritten"]

_BOM = "\ufeff"
_MOST_PASSES = 20


def content_of(text: str, name: str) -> Any:
    """A copy in which no alias shares a value with its anchor, so that each can change alone."""
    return yaml_text.map_texts(yaml_text.load(_ended(text), name) or {}, str)


def rewritten(text: str, wanted: Any, name: str) -> str:
    """`wanted` is the file's content with keys and items added, or with other plain values."""
    bom = _BOM * text.startswith(_BOM)
    edited = _ended(text.removeprefix(bom))
    for _ in range(_MOST_PASSES):
        try:
            if (present := content_of(edited, name)) == wanted:
                is_ended = not text or text == _ended(text)
                return bom + (edited if is_ended else edited.removesuffix("\n").removesuffix("\r"))
            edited = Splicer(Document(edited, name)).spliced(present, wanted)
        except InputError:
            break
    raise Unwritable("its YAML is in a form that cannot be edited safely")


def _ended(text: str) -> str:
    if not text or text.endswith(("\n", "\r")):
        return text
    return text + ("\r\n" if "\r\n" in text else "\n")
