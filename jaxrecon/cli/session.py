"""What the commands share: JAX's settings, progress, messages and exit statuses."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path

import typer
from rich.console import Console

from jaxrecon.io.errors import InputError
from jaxrecon.io.output import check_writable

BAD_INPUT, NOT_CONVERGED = 2, 3


@contextmanager
def session(*folders: Path) -> Generator[None]:
    """`folders` are to be written."""
    try:
        for folder in folders:
            check_writable(folder)
        yield
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT) from None


@contextmanager
def progress() -> Generator[Callable[[str], object]]:
    """Silent unless on a terminal."""
    with Console(stderr=True).status("Reading") as status:
        yield status.update


def finish(*converged: bool) -> None:
    if not all(converged):
        raise typer.Exit(NOT_CONVERGED)


def numbers(option: str, text: str | None, form: str, most: int = 0) -> list[float] | None:
    """Any parts past `most` stay joined to the last, which is then not a number."""
    try:
        return None if text is None else [float(part) for part in text.split(",", most - 1)]
    except ValueError:
        raise InputError(f"{option} is {text!r}. Give numbers, as {form}.") from None
