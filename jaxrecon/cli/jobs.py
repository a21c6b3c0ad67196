"""The analyses that the commands run, from files to an output folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer
import xarray as xr

import jaxrecon
from jaxrecon.analysis.checkpoints import checkpoint
from jaxrecon.analysis.devices import keep_compiled_code
from jaxrecon.cli.session import progress
from jaxrecon.io import conversion
from jaxrecon.io.countings import spectrum_paths
from jaxrecon.io.errors import InputError
from jaxrecon.io.sample_writer import write_table
from jaxrecon.report.concentrations import results_in_words
from jaxrecon.report.summary import as_text


def locate_and_save(
    case: Path, out: Path, samples: Path | None = None, method: str = "auto", seed: int = 0
) -> bool:
    """Returns whether it converged."""

    def analyse(update: Callable[[str], object]) -> xr.DataTree:
        loaded = jaxrecon.load_case(case, samples, progress=update)
        return jaxrecon.locate(loaded, method=method, seed=seed, progress=update)

    return _run_and_save(analyse, out)


def fit_and_save(file: Path, out: Path, **options: Any) -> bool:
    """Returns whether it converged. The options are `fit_file`'s."""
    from jaxrecon.spectrum_files import fit_file  # Slow to import, and no case needs it.

    return _run_and_save(lambda update: fit_file(file, out, progress=update, **options), out)


def measure_and_save(files: list[Path], out: Path, nuclides: list[str], **options: Any) -> bool:
    """Returns whether it converged. The options are those of `concentrations`."""
    keep_compiled_code()
    if out.is_dir():
        raise InputError(f"{out}: this is a folder. Name the CSV file to write.")
    others = [path for name in ("blank", "efficiency") if (path := options.get(name))]
    conversion.check_spares([out], spectrum_paths(files, others) + others)
    with progress() as update:
        table = jaxrecon.concentrations(files, nuclides, progress=update, **options)
    write_table(table, out)
    typer.echo(f"{results_in_words(table, options['false_alarm'])}\n\nWrote {out}.")
    return table.attrs["converged"]


def _run_and_save(analyse: Callable[[Callable[[str], object]], xr.DataTree], out: Path) -> bool:
    keep_compiled_code()
    with progress() as update, checkpoint(out) as kept:
        result = analyse(update)
        update("Writing")
        written = jaxrecon.save(result, out)
    if kept.num_reused:
        typer.echo("It went on from the checkpoint of an earlier run.\n")
    typer.echo(f"{as_text(result)}\n\nWrote {', '.join(written[:-1])} and {written[-1]} in {out}.")
    return bool(result.attrs["converged"])
