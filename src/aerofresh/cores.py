"""Sharing work among the cores, in threads. Compiling and compiled code both free the interpreter."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_LINKS_AT_ONCE = 20_000  # memory grows with devices x base stations, and with the threads


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))


def thread_count(devices: int, base_stations: int) -> int:
    """One for each core, unless a site of this size would then take too much memory."""
    return min(len(usable_cores()), max(_LINKS_AT_ONCE // (devices * base_stations), 1))


def in_threads(function: Callable[[Item], Answer], items: Iterable[Item], threads: int) -> Iterator[Answer]:
    """As `map`. It works only a little ahead of its reader, so that answers do not pile up in memory.

    Outside the main thread it starts no more, since whoever started this one is already sharing out the cores.
    """
    if threads == 1 or threading.current_thread() is not threading.main_thread():
        yield from map(function, items)
        return
    under_way: deque[Future[Answer]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            under_way.append(pool.submit(function, item))
            if len(under_way) > threads:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
