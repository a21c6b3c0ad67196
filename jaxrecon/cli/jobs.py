"""The analyses that the commands run, from files to an output folder."""

import json
from pathlib import Path
from typing import Any

import typer
import xarray as xr

import jaxrecon
from jaxrecon.cli.session import keep_compiled_code, progress
from jaxrecon.io import conversion
from jaxrecon.io.countings import spectrum_paths
from jaxrecon.io.errors import InputError
from jaxrecon.io.sample_writer import write_samples
from jaxrecon.report.concentrations import results_in_words
from jaxrecon.report.summary import as_text
from jaxrecon.saving import check_probability, check_spares


def locate_and_save(
    case: Path, out: Path, samples: Path | None = None, method: str = "auto", seed: int = 0
) -> bool:
    """Returns whether it converged."""
    keep_compiled_code()
    with progress() as update:
        loaded = jaxrecon.load_case(case, samples, progress=update)
        result = jaxrecon.locate(loaded, method=method, seed=seed, progress=update)
        update("Writing")
        written = jaxrecon.save(result, out)
    return _announce(result, written, out)


def fit_and_save(
    file: Path,
    out: Path,
    *,
    calibration: list[float] | None = None,
    record: int | None = None,
    min_probability: float = 0.5,
    note: str = "",
    **options: Any,
) -> bool:
    """Returns whether it converged. The other options are `fit_spectrum`'s."""
    check_probability(min_probability)
    keep_compiled_code()
    with progress() as update:
        spectrum = jaxrecon.read_spectrum(file, calibration, record=record)
        check_spares(out, [spectrum.attrs["sha256"]], lines=bool(options.get("lines")))
        spectrum.attrs |= {"note": note} if note else {}
        result = jaxrecon.fit_spectrum(spectrum, progress=update, **options)
        update("Writing")
        read = {"reading": {"calibration": calibration, "record": record}}
        result.attrs["settings"] = json.dumps(json.loads(result.attrs["settings"]) | read)
        result.attrs["min_probability"] = min_probability
        written = jaxrecon.save(result, out)
    return _announce(result, written, out)


def measure_and_save(files: list[Path], out: Path, nuclides: list[str], **options: Any) -> bool:
    """Returns whether it converged. The options are those of `concentrations`."""
    keep_compiled_code()
    if out.is_dir():
        raise InputError(f"{out}: this is a folder. Name the CSV file to write.")
    others = [path for name in ("blank", "efficiency") if (path := options.get(name))]
    conversion.check_spares([out], spectrum_paths(files, others) + others)
    with progress() as update:
        table = jaxrecon.concentrations(files, nuclides, progress=update, **options)
    write_samples(table, out)
    typer.echo(f"{results_in_words(table, options['false_alarm'])}\n\nWrote {out}.")
    return table.attrs["converged"]


def _announce(result: xr.DataTree, written: list[str], out: Path) -> bool:
    typer.echo(f"{as_text(result)}\n\nWrote {', '.join(written[:-1])} and {written[-1]} in {out}.")
    return bool(result.attrs["converged"])
