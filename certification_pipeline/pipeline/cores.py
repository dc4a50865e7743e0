"""Spreads a pure function's work over the cores."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Outcome = TypeVar("_Outcome")

ITEMS_WORTH_A_CORE = 100
_ITEMS_AT_ONCE = 25

_inherited: list[Callable[[int], Any]] = []


def spread(work: Callable[[_Item], _Outcome], items: Sequence[_Item]) -> list[_Outcome]:
    """In order. Forked workers inherit `work` and `items`, so only the outcomes are copied."""
    workers = min(_cores(), len(items) // ITEMS_WORTH_A_CORE)
    if workers < 2:
        return [work(item) for item in items]
    with ProcessPoolExecutor(
        workers,
        multiprocessing.get_context("fork"),
        initializer=_inherited.append,
        initargs=(lambda index: work(items[index]),),
    ) as pool:
        return list(pool.map(_work_on, range(len(items)), chunksize=_ITEMS_AT_ONCE))


def _work_on(index: int) -> Any:
    return _inherited[0](index)


def _cores() -> int:
    """Forking is safe only on Linux, and while no other thread can be holding a lock."""
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    return len(os.sched_getaffinity(0)) if can_fork else 1
