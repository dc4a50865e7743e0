"""Numbers and lists, as a sentence has them."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(words: Iterable[str], most: int = 6) -> str:
    """`a, b and c`."""
    every = list(words)
    *first, last = (
        every if len(every) <= most else [*every[: most - 1], f"{len(every) - most + 1} more"]
    )
    return f"{', '.join(first)} and {last}" if first else last
