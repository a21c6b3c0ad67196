"""The analyses that the commands run, from files to an output folder."""

import json
from pathlib import Path
from typing import Any

import typer
import xarray as xr

import jaxrecon
from jaxrecon.cli.session import keep_compiled_code, progress
from jaxrecon.report.summary import as_text
from jaxrecon.saving import check_probability, check_spares


def locate_and_save(
    case: Path, out: Path, samples: Path | None = None, method: str = "auto", seed: int = 0
) -> bool:
    """Returns whether it converged."""
    keep_compiled_code()
    with progress() as update:
        loaded = jaxrecon.load_case(case, samples)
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


def _announce(result: xr.DataTree, written: list[str], out: Path) -> bool:
    typer.echo(f"{as_text(result)}\n\nWrote {', '.join(written[:-1])} and {written[-1]} in {out}.")
    return bool(result.attrs["converged"])
