"""One item of a batch, from its input to its folder. Many run at once, each in a thread."""

import json
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Executor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event, Lock
from typing import Any, NamedTuple

import jax
import xarray as xr

from jaxrecon.analysis.checkpoints import checkpoint
from jaxrecon.analysis.results import versions
from jaxrecon.analysis.sources.case import Case, case_of
from jaxrecon.analysis.sources.case_keys import read_case_file
from jaxrecon.analysis.sources.locate import locate
from jaxrecon.analysis.spectra.fit import fit_spectrum
from jaxrecon.analysis.spread import gathering
from jaxrecon.batches import records, table
from jaxrecon.batches.items import Item
from jaxrecon.batches.shared_fields import SharedFields
from jaxrecon.io.errors import DiskFull, InputError, printable, reading
from jaxrecon.io.output import sha256_of
from jaxrecon.spectrum_files import fit_file

_USERS_CODE = Lock()  # Two threads must not trace it at once: NumPyro's would break.
_WRITING = Lock()  # Nor may two draw with Matplotlib.


@dataclass(frozen=True)
class Job:
    """What the items of one run share. `token` tells it from every other run."""

    token: str
    out: Path | None
    method: str
    seed: int
    spectrum_options: Mapping[str, Any]
    reports: bool
    x64: bool


class Outcome(NamedTuple):
    row: table.Row
    reused: bool = False


class Worker:
    """`writers` are processes that draw and write. Without them, the item's own thread does."""

    def __init__(self, job: Job, writers: Executor | None) -> None:
        self.job, self.writers, self.abandoned = job, writers, Event()
        self.fields = SharedFields()

    def __call__(self, item: Item) -> Outcome:
        folder = self.job.out and self.job.out / item.name
        try:
            with jax.enable_x64(self.job.x64), gathering():
                return self._run(item, folder)
        except DiskFull:
            raise
        except Exception as error:
            return failure(error, folder)

    def _run(self, item: Item, folder: Path | None) -> Outcome:
        job, seed = self.job, item.seed(self.job.seed)
        options = {"method": job.method, "seed": seed}
        options |= job.spectrum_options if item.kind == "spectrum" else {}
        inputs, analyse = self._plan(item, folder)
        if folder is None:
            return Outcome(table.figures_of(analyse(**options, progress=self._check)))
        version = json.loads(versions())["jaxrecon"]
        made_from = records.fingerprint(inputs(), options, job.x64, version)
        if row := records.recorded_row(folder, made_from, job.reports):
            return Outcome(row, reused=True)
        file = str(item.content) if isinstance(item.content, Path) else None
        records.check_owner(folder, file)
        with checkpoint(folder):
            result = analyse(**options, progress=self._check)
            row = table.figures_of(result)
            arguments = (
                result,
                folder,
                {"made_from": made_from, "input": file, "row": row},
                job.reports,
            )
            if self.writers:
                self.writers.submit(records.save_with_record, *arguments).result()
            else:
                with _WRITING:
                    records.save_with_record(*arguments)
        return Outcome(row)

    def _plan(
        self, item: Item, folder: Path | None
    ) -> tuple[Callable[[], Any], Callable[..., xr.DataTree]]:
        """What the item's result depends on, and how to compute it."""
        content = item.content
        if isinstance(content, xr.DataArray):
            return lambda: content, partial(fit_spectrum, content)
        if isinstance(content, Case):
            case = self.fields.wrapped(content)

            def inputs() -> Any:
                members = self.fields.fingerprints(case)
                return replace(case, fields=members) if all(members.values()) else object()  # pyright: ignore[reportArgumentType]

            return inputs, partial(self._locate, lambda: case)
        if item.kind == "spectrum":
            return partial(_digests, [content]), partial(fit_file, content, folder)
        settings = read_case_file(content)
        opened = self.fields.opened(settings)
        return (
            lambda: (_digests(settings.files(content)), [own for _, own in opened]),
            partial(self._locate, partial(case_of, content, settings, opened, self._check)),
        )

    def _locate(self, load: Callable[[], Case], **options: Any) -> xr.DataTree:
        case = load()
        has_code = case.terms or case.release is not None
        with _USERS_CODE if has_code else nullcontext(), self.fields.room_for(case):
            return locate(case, **options)

    def _check(self, _step: str) -> None:
        if self.abandoned.is_set():
            raise CancelledError


def failure(error: BaseException, folder: Path | None) -> Outcome:
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    if folder and (folder / "result.nc").exists():
        text += f" The files in {folder} are from an earlier run."
    return Outcome({"status": table.FAILED, "error": " ".join(printable(text).split())})


def _digests(paths: list[Path]) -> list[dict[str, str]]:
    digests = []
    for path in paths:
        with reading(path, "file"):
            digests.append(sha256_of([path]))
    return digests
