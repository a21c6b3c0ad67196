"""Work on several files at once. Inflating, parsing and hashing all release Python's lock."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_MOST_THREADS = 8  # Each holds a field in memory.


def num_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`. Unlike an executor's, it stays only a few items ahead of its consumer."""
    num_threads = min(num_cores(), _MOST_THREADS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(num_threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > num_threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
