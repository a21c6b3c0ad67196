"""The batch command's progress bar and its closing words."""

import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

import jaxrecon
from jaxrecon.analysis.devices import keep_compiled_code
from jaxrecon.batches import table
from jaxrecon.cli.session import BAD_INPUT, finish

_MOST_LISTED = 10


def run_and_announce(files: list[Path], out: Path, **options: Any) -> None:
    keep_compiled_code()
    with _bar() as update:
        rows = jaxrecon.batch(files, out, progress=update, **options)
    counts = ", ".join(f"{count} {name}" for name, count in rows["status"].value_counts().items())
    reused = rows.attrs["num_reused"]
    earlier = f" An earlier run had finished {reused}." * bool(reused)
    typer.echo(f"{len(rows)} in all: {counts}.{earlier}\nWrote {out / table.NAME}.")
    failed = table.errors(rows)
    for name, error in list(failed.items())[:_MOST_LISTED]:
        typer.echo(f"Error in {name}: {error}", err=True)
    if len(failed) > _MOST_LISTED:
        typer.echo(f"The table has {len(failed) - _MOST_LISTED} more errors.", err=True)
    if failed:
        raise typer.Exit(BAD_INPUT)
    finish(*rows["status"] == table.DONE)


@contextmanager
def _bar() -> Generator[Callable[[int, int, bool], None]]:
    """The time left is from the pace since the first new result, so without the compiling."""
    console, first, count = Console(stderr=True), 0.0, 0
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=None)

        def update(done: int, total: int, reused: bool) -> None:
            nonlocal first, count
            bar.update(task, completed=done, total=total)
            if not reused:
                first, count = first or time.monotonic(), count + 1
            if count > 1:
                left = (time.monotonic() - first) / (count - 1) * (total - done)
                bar.update(task, description=f"{timedelta(seconds=round(left))} left")

        yield update
