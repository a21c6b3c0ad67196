"""Where a batch's items run: in this process's threads, or in those of a Dask cluster's workers."""

from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from jaxrecon.analysis.devices import keep_compiled_code, on_cpu, with_settings
from jaxrecon.batches.items import Item
from jaxrecon.batches.worker import Job, Outcome, Worker
from jaxrecon.batches.writers import start_writers
from jaxrecon.io.errors import InputError
from jaxrecon.io.threads import num_cores

_MOST_THREADS = {"cpu": 16, "accelerator": 32}
_CONNECT_SECONDS = 10

_STARTING = Lock()
_IN_THIS_PROCESS: list[Worker] = []  # That of the latest run, on a cluster's worker.


class Runner(NamedTuple):
    submit: Callable[[Item], Future[Outcome]]
    width: int  # How many items to submit ahead.


@contextmanager
def on_this_machine(job: Job, num_items: int, batch_size: int | None) -> Generator[Runner]:
    """There are more items under way than cores, so some read or write while others compute."""
    usual = min(2 * num_cores(), _MOST_THREADS["cpu"]) if on_cpu() else _MOST_THREADS["accelerator"]
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1, "blas"))
        if writers := job.out and start_writers(num_items):
            stack.enter_context(writers)
        worker = Worker(job, writers)
        pool = ThreadPoolExecutor(size := batch_size or usual)
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(worker.abandoned.set)
        run = with_settings(worker)
        yield Runner(lambda item: pool.submit(run, item), 2 * size)


@contextmanager
def on_cluster(job: Job, scheduler: Any, batch_size: int | None) -> Generator[Runner]:
    """The scheduler gives a lost worker's items to another."""
    try:
        import distributed
    except ImportError:
        raise InputError(
            "A scheduler needs Dask. Install jaxrecon with its cluster extra: pip install "
            "'.[cluster]'."
        ) from None
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(client, distributed.Client):
            try:
                client = distributed.Client(
                    scheduler, timeout=_CONNECT_SECONDS, set_as_default=False
                )
            except (OSError, ValueError) as error:
                raise InputError(
                    f"{scheduler}: no Dask scheduler answers there ({error}). Start one, or "
                    "correct the address."
                ) from None
            stack.enter_context(client)
        pool = client.get_executor(pure=False)
        stack.callback(pool.shutdown, wait=False)

        def submit(item: Item) -> Future[Outcome]:
            if client.status != "running":
                raise InputError(
                    f"{scheduler}: the scheduler is lost. Start it, and run the same command again."
                )
            return pool.submit(_in_dask_worker, job, item)

        yield Runner(submit, batch_size or 4096)


def _in_dask_worker(job: Job, item: Item) -> Outcome:
    from distributed import get_worker

    with _STARTING:
        if not _IN_THIS_PROCESS:
            keep_compiled_code()
            threadpool_limits(1, "blas")
            _IN_THIS_PROCESS.append(Worker(job, start_writers(get_worker().state.nthreads)))
        if (worker := _IN_THIS_PROCESS[0]).job.token != job.token:
            _IN_THIS_PROCESS[0] = worker = Worker(job, worker.writers)
    return worker(item)
