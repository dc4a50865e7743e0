"""Spreads a pure function's work over the cores."""

import gc
import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Outcome = TypeVar("_Outcome")

_ITEMS_WORTH_A_CORE = 100
_ITEMS_AT_ONCE = 25

_inherited: list[Callable[[int], Any]] = []


def workers_for(items: int) -> int:
    """Forking is safe only on Linux, and while no other thread can be holding a lock."""
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    return min(len(os.sched_getaffinity(0)) if can_fork else 1, items // _ITEMS_WORTH_A_CORE)


def spread(work: Callable[[_Item], _Outcome], items: Sequence[_Item]) -> list[_Outcome]:
    """In order. Forked workers inherit `work` and `items`, so only the outcomes are copied."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    inheritance = (lambda index: work(items[index]),)
    with ProcessPoolExecutor(
        workers_for(len(items)) or 1, get_context("fork"), _start_worker, inheritance
    ) as pool:
        return list(pool.map(_work_on, range(len(items)), chunksize=_ITEMS_AT_ONCE))


def _start_worker(work: Callable[[int], Any]) -> None:
    gc.freeze()  # a collection would touch, and so copy, every page that is shared with the parent
    _inherited.append(work)


def _work_on(index: int) -> Any:
    outcome = _inherited[0](index)
    gc.collect(0)  # far cheaper now, while the garbage is still in the processor's cache
    return outcome
