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


def in_backticks(names: Iterable[str]) -> str:
    """All of them, each as code, with commas between."""
    return ", ".join(f"`{name}`" for name in names)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def some(names: Iterable[str], most: int = 5, separator: str = ", ") -> str:
    """`a, b, c and 9 more`."""
    every = list(names)
    return separator.join(every[:most]) + (
        f" and {len(every) - most:,} more" if every[most:] else ""
    )
