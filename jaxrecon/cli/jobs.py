"""What the commands share: JAX's settings, progress, messages and exit statuses."""

import json
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import platformdirs
import typer
import xarray as xr
from rich.console import Console

import jaxrecon
from jaxrecon.io.errors import InputError
from jaxrecon.io.output import check_writable
from jaxrecon.report.summary import as_text
from jaxrecon.saving import check_probability, check_spares

BAD_INPUT, NOT_CONVERGED = 2, 3


@contextmanager
def session(*folders: Path) -> Generator[None]:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxrecon"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    try:
        for folder in folders:
            check_writable(folder)
        yield
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT) from None


def finish(*converged: bool) -> None:
    if not all(converged):
        raise typer.Exit(NOT_CONVERGED)


def numbers(option: str, text: str | None, form: str, most: int = 0) -> list[float] | None:
    """Any parts past `most` stay joined to the last, which is then not a number."""
    try:
        return None if text is None else [float(part) for part in text.split(",", most - 1)]
    except ValueError:
        raise InputError(f"{option} is {text!r}. Give numbers, as {form}.") from None


def locate_and_save(
    case: Path, out: Path, samples: Path | None = None, method: str = "auto", seed: int = 0
) -> bool:
    """Returns whether it converged."""
    with Console(stderr=True).status("Reading") as status:  # Silent unless on a terminal.
        loaded = jaxrecon.load_case(case, samples)
        result = jaxrecon.locate(loaded, method=method, seed=seed, progress=status.update)
        status.update("Writing")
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
    with Console(stderr=True).status("Reading") as status:
        spectrum = jaxrecon.read_spectrum(file, calibration, record=record)
        check_spares(out, [spectrum.attrs["sha256"]], lines=bool(options.get("lines")))
        spectrum.attrs |= {"note": note} if note else {}
        result = jaxrecon.fit_spectrum(spectrum, progress=status.update, **options)
        status.update("Writing")
        read = {"reading": {"calibration": calibration, "record": record}}
        result.attrs["settings"] = json.dumps(json.loads(result.attrs["settings"]) | read)
        result.attrs["min_probability"] = min_probability
        written = jaxrecon.save(result, out)
    return _announce(result, written, out)


def _announce(result: xr.DataTree, written: list[str], out: Path) -> bool:
    typer.echo(f"{as_text(result)}\n\nWrote {', '.join(written[:-1])} and {written[-1]} in {out}.")
    return bool(result.attrs["converged"])
