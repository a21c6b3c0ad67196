"""The commands. They import what they need when they run, so that --help is quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


class Method(StrEnum):
    auto = "auto"
    published = "published"


@app.callback()
def main() -> None:
    """Where, when and how much was released, from stations' detections and non-detections.

    Exit status: 0 done; 2 bad input; 3 results written but not converged.
    """


@app.command()
def locate(
    case: Annotated[Path, typer.Argument(help="The case file, in TOML.")],
    out: Annotated[Path, typer.Option(help="Folder for result.nc, summary.json and report.html.")],
    samples: Annotated[
        Path | None, typer.Option(help="A sample table in place of the case's.")
    ] = None,
    method: Annotated[Method, typer.Option(case_sensitive=False)] = Method.auto,
    seed: int = 0,
) -> None:
    """Locate the source of a case."""
    from jaxrecon.cli.jobs import locate_and_save, session

    with session(out):
        locate_and_save(case, out, samples, method.value, seed)


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Folder for the inputs and results.")] = Path(
        "jaxrecon-demo"
    ),
) -> None:
    """Simulate a release and locate it, leaving the input files as an example to edit."""
    from jaxrecon.cli.jobs import locate_and_save, session
    from jaxrecon.simulate.demo import write_demo

    with session(out):
        locate_and_save(write_demo(out), out)
        typer.echo(f"The inputs are beside them: edit {out / 'case.toml'} to make your own case.")
