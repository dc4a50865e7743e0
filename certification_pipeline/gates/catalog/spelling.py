"""Which real name a wrong one was meant to be."""

from collections.abc import Iterable
from difflib import get_close_matches


def nearest(typed: str, real: Iterable[str]) -> str | None:
    names = {name.lower(): name for name in sorted(real) if name}
    typed = typed.lower()
    if typed in names:
        return names[typed]
    close = [name for name in names if _one_edit(typed, name)]
    best = get_close_matches(typed, close or names, n=1, cutoff=0 if close else 0.6)
    return names[best[0]] if best else None


def is_near_miss(typed: str, real: str) -> bool:
    """One edit away, and not a sibling such as `_v2` beside `_v1`, or `_us` beside `_uk`."""
    typed, real = typed.lower(), real.lower()
    if not (edit := _one_edit(typed, real)):
        return False
    if all(side.isdigit() for side in edit if side):
        return False
    words = [set(name.split("_")) for name in (typed, real)]
    differing = words[0] ^ words[1]
    is_code = len(typed) == len(real) and len(edit[0]) == 1 and all(len(w) <= 2 for w in differing)
    return not is_code


def _one_edit(first: str, second: str) -> tuple[str, str] | None:
    """What differs, if that is one character added, dropped or changed, or two swapped."""
    if first == second or abs(len(first) - len(second)) > 1:
        return None
    start = _shared_start(first, second)
    first, second = first[start:], second[start:]
    end = _shared_start(first[::-1], second[::-1])
    first, second = first[: len(first) - end], second[: len(second) - end]
    is_swap = len(first) == 2 and first == second[::-1]
    return (first, second) if is_swap or max(len(first), len(second)) == 1 else None


def _shared_start(first: str, second: str) -> int:
    differing = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
