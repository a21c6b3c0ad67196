"""The call that runs a batch."""

import inspect
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from jaxrecon.analysis.methods import check_method
from jaxrecon.analysis.seeds import check_seed
from jaxrecon.analysis.spectra.fit import fit_spectrum
from jaxrecon.analysis.spectra.nuclides import known_names
from jaxrecon.batches import records, table
from jaxrecon.batches.executors import Runner, on_cluster, on_this_machine
from jaxrecon.batches.items import Inputs, Item, by_fields, items_of
from jaxrecon.batches.worker import Job, Outcome, failure
from jaxrecon.io import conversion
from jaxrecon.io.errors import DiskFull, InputError, listing, printable, require
from jaxrecon.io.output import check_writable
from jaxrecon.io.sample_writer import write_table
from jaxrecon.saving import FILE_NAMES, check_probability

_FILE_OPTIONS = {"calibration", "record", "min_probability"}


def batch(
    inputs: Inputs,
    out: Path | str | None = None,
    *,
    method: str = "auto",
    seed: int = 0,
    reports: bool = True,
    batch_size: int | None = None,
    scheduler: Any = None,
    progress: Callable[[int, int, bool], object] = lambda *_: None,
    **spectrum_options: Any,
) -> pd.DataFrame:
    """Locate many cases' sources, or fit many spectra. What `out` holds already is not done again.

    Parameters
    ----------
    inputs
        Case files, spectra or folders of them; or `Case`s and spectra, best in a dict by name.
    out
        Gets a folder for each item, and the table as summary.csv. Without it nothing is written.
    batch_size
        How many items are under way at once.
    scheduler
        A Dask scheduler's address, or a `distributed.Client`.
    progress
        Called after each item, with the number finished, the total, and whether it was reused.
    spectrum_options
        Those of `fit_spectrum`; and for files, `calibration`, `record` and `min_probability`.

    Returns
    -------
    A row for each item, with its status, key figures and any error. `attrs["num_reused"]` counts
    those that an earlier run had done.
    """
    check_method(method)
    check_seed(seed)
    require(batch_size is None or batch_size > 0, f"batch_size is {batch_size}. Give 1 or more.")
    out = None if out is None else Path(out).resolve()
    items = items_of(inputs, out)
    _check_options(spectrum_options, items)
    if out:
        check_writable(out)
        _check_spares(out, items)
    x64 = jax.config.values["jax_enable_x64"]
    job = Job(uuid.uuid4().hex, out, method, int(seed), spectrum_options, reports, x64)
    rows = {item.name: _pending(item, seed) for item in items}

    def write() -> None:
        if out:
            write_table(table.table_of(rows.values()), out / table.NAME, digits=10)

    num_reused = 0
    with (
        on_this_machine(job, len(items), batch_size)
        if scheduler is None
        else on_cluster(job, scheduler, batch_size)
    ) as runner:
        write()  # So that a kill leaves no earlier run's table to be taken for this one's.
        try:
            for number, (item, outcome) in enumerate(_outcomes(runner, by_fields(items), out), 1):
                rows[item.name] |= outcome.row
                num_reused += outcome.reused
                progress(number, len(items), outcome.reused)
        except BaseException:
            with suppress(InputError):
                write()
            raise
    write()
    frame = table.table_of(rows.values())
    frame.attrs["num_reused"] = num_reused
    return frame


def _outcomes(
    runner: Runner, items: list[Item], out: Path | None
) -> Iterator[tuple[Item, Outcome]]:
    """As they finish."""
    waiting, running = iter(items), dict[Future[Outcome], Item]()
    while True:
        running |= {
            runner.submit(item): item for item in islice(waiting, runner.width - len(running))
        }
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            item = running.pop(future)
            try:
                yield item, future.result()
            except DiskFull:
                raise
            except CancelledError:
                raise InputError(
                    "The scheduler is lost. Start it, and run the same command again."
                ) from None
            except Exception as error:  # It has killed several workers, or could not be sent.
                yield item, failure(error, out and out / item.name)


def _pending(item: Item, seed: int) -> table.Row:
    file = {"file": printable(item.content)} if isinstance(item.content, Path) else {}
    return {
        "name": item.name,
        "status": table.PENDING,
        "kind": item.kind,
        "seed": item.seed(seed),
    } | file


def _check_options(options: dict[str, Any], items: list[Item]) -> None:
    """Once, and not as the same error in every row."""
    known = set(inspect.signature(fit_spectrum).parameters) - {"spectrum"}
    spectra = [item for item in items if item.kind == "spectrum"]
    known |= _FILE_OPTIONS if all(isinstance(item.content, Path) for item in spectra) else set()
    unknown = sorted(set(options) - known)
    require(not unknown, f"These spectra take no option {listing(unknown)}. Remove it.")
    require(
        bool(spectra or not options),
        f"No input is a spectrum, so {listing(options)} would do nothing. Remove that.",
    )
    known_names(options.get("nuclides", ()))
    check_probability(options.get("min_probability", 0.5))


def _check_spares(out: Path, items: list[Item]) -> None:
    names, files = {item.name for item in items}, [item.content for item in items]
    files = [one.resolve() for one in files if isinstance(one, Path)]
    outputs = [
        file
        for file in files
        if file.name in (*FILE_NAMES, records.NAME)
        and file.is_relative_to(out)
        and file.parent.relative_to(out).as_posix() in names
    ]
    conversion.check_spares([out / table.NAME, *outputs], files)
    require(
        table.is_table(path := out / table.NAME) or not path.exists(),
        f"{path}: the batch's table would replace this file. Move it, or choose another folder.",
    )
