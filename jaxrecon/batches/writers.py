"""Processes that write results. Drawing a report holds Python's lock for longer than sampling."""

import gc
import multiprocessing
import os
import threading
import time
from concurrent.futures import Executor
from importlib import import_module

from jaxrecon.io.threads import num_cores

_MOST_WRITERS = 8


def start_writers(num_items: int) -> Executor | None:
    """None where they would not pay, or may not be started, as in a usual Dask worker."""
    count = min(num_cores(), num_items // 2, _MOST_WRITERS)
    if count < 2 or multiprocessing.current_process().daemon:
        return None
    from loky import ProcessPoolExecutor  # Unlike Python's own, it does not run the user's script.

    single = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    writers = ProcessPoolExecutor(count, initializer=_begin, initargs=(os.getpid(),), env=single)
    for _ in range(count):
        writers.submit(_load)
    return writers


def _begin(parent: int) -> None:
    def end_with_parent() -> None:
        """A killed batch must leave nothing that writes beside the next one."""
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _load() -> None:
    """While the first items compile."""
    import_module("jaxrecon.batches.records")
    import_module("jaxrecon.report.page")
    gc.freeze()
