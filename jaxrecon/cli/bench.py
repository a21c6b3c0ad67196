"""Where the benchmarks' output goes. Unlike the other commands, this process never loads JAX."""

import json
from pathlib import Path

import typer
from rich.console import Console

from jaxrecon.bench import Part
from jaxrecon.bench.plan import plan
from jaxrecon.bench.suite import run_suite
from jaxrecon.bench.table import as_table
from jaxrecon.io.errors import InputError
from jaxrecon.io.output import check_writable


def measure_and_print(
    only: list[Part], quick: bool, file: Path | None, time_limit: float | None
) -> None:
    """Exits with 1 if a measurement failed."""
    json_alone = file == Path("-")
    if file and not json_alone and not file.exists():
        try:
            check_writable(file.parent)
        except InputError as error:
            raise typer.BadParameter(str(error), param_hint="--json") from None

    with Console(stderr=True).status("Starting") as status:  # Silent unless on a terminal.
        report = run_suite(plan(only, quick), quick, time_limit, status.update)
    text = json.dumps(report, indent=2)
    if not json_alone:
        typer.echo(as_table(report))
    if file and not json_alone:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text + "\n")
        typer.echo(f"Wrote {file}.")
    else:
        typer.echo(text)
    if any(record["status"] == "failed" for record in report["records"]):
        raise typer.Exit(1)
