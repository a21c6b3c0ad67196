"""What the commands share: JAX's settings, progress, messages and exit statuses."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

import jax
import platformdirs
import typer
from rich.console import Console

import jaxrecon
from jaxrecon.io.errors import InputError
from jaxrecon.io.output import check_writable
from jaxrecon.report.summary import as_text

BAD_INPUT, NOT_CONVERGED = 2, 3


@contextmanager
def session(out: Path) -> Generator[None]:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxrecon"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    try:
        check_writable(out)
        yield
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT) from None


def locate_and_save(
    case: Path, out: Path, samples: Path | None = None, method: str = "auto", seed: int = 0
) -> None:
    with Console(stderr=True).status("Reading") as status:  # Silent unless on a terminal.
        loaded = jaxrecon.load_case(case, samples)
        result = jaxrecon.locate(loaded, method=method, seed=seed, progress=status.update)
        status.update("Writing")
        jaxrecon.save(result, out)
    typer.echo(f"{as_text(result)}\n\nWrote result.nc, summary.json and report.html in {out}.")
    if not result.attrs["converged"]:
        raise typer.Exit(NOT_CONVERGED)
