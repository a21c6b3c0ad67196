"""The commands. They import what they need when they run, so that --help is quick."""

import atexit
import gc
from pathlib import Path
from typing import Annotated

import typer

from jaxrecon.bench import Part
from jaxrecon.cli import fields, options

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(fields.app)


@app.callback()
def main() -> None:
    """The peaks in a spectrum; and where, when and how much was released, from stations' samples.

    Exit status: 0 done; 2 bad input; 3 results written but not converged.
    """
    # Imports and tracing make a million lasting objects. Rescanning them took a fifth of a command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@app.command()
def locate(
    case: Annotated[Path, typer.Argument(help="The case file, in TOML.")],
    out: Annotated[Path, typer.Option(help="Folder for result.nc, summary.json and report.html.")],
    samples: Annotated[
        Path | None, typer.Option(help="A sample table in place of the case's.")
    ] = None,
    method: options.Method = options.MethodName.auto,
    seed: int = 0,
) -> None:
    """Locate the source of a case."""
    from jaxrecon.cli.jobs import locate_and_save
    from jaxrecon.cli.session import finish, session

    with session(out):
        finish(locate_and_save(case, out, samples, method.value, seed))


@app.command()
def spectrum(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A vendor's file, or a table of counts or events.")],
    out: Annotated[
        Path, typer.Option(help="Folder for peaks.csv, result.nc, summary.json and report.html.")
    ],
    energy_range: options.Range = None,
    calibration: options.Calibration = None,
    nuclides: options.Nuclides = None,
    recalibrate: options.Recalibrate = None,
    areas: options.Areas = None,
    lines: options.Lines = None,
    fwhm: options.Fwhm = None,
    record: options.Record = None,
    min_probability: options.MinProbability = None,
    max_sweeps: options.MaxSweeps = None,
    method: options.Method = options.MethodName.auto,
    seed: int = 0,
) -> None:
    """Find a spectrum's peaks, its background and its nuclides."""
    from jaxrecon.cli.jobs import fit_and_save
    from jaxrecon.cli.session import finish, session

    with session(out):
        finish(
            fit_and_save(file, out, method=method.value, seed=seed, **options.of_spectra(context))
        )


@app.command()
def batch(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="Case files or spectra, or folders of them.")],
    out: Annotated[Path, typer.Option(help="Folder for summary.csv, and a folder for each file.")],
    reports: Annotated[
        bool, typer.Option(help="Write each report.html, which takes longer than a small case.")
    ] = True,
    batch_size: Annotated[
        int | None, typer.Option(metavar="N", help="How many are under way at once.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    energy_range: options.Range = None,
    calibration: options.Calibration = None,
    nuclides: options.Nuclides = None,
    recalibrate: options.Recalibrate = None,
    areas: options.Areas = None,
    lines: options.Lines = None,
    fwhm: options.Fwhm = None,
    record: options.Record = None,
    min_probability: options.MinProbability = None,
    max_sweeps: options.MaxSweeps = None,
    method: options.Method = options.MethodName.auto,
    seed: int = 0,
) -> None:
    """Run many cases or spectra. The same command goes on from what is done."""
    from jaxrecon.cli.batches import run_and_announce
    from jaxrecon.cli.session import session

    with session(out):
        run_and_announce(
            files,
            out,
            method=method.value,
            seed=seed,
            reports=reports,
            batch_size=batch_size,
            scheduler=scheduler,
            **options.of_spectra(context),
        )


@app.command()
def concentrations(
    files: Annotated[
        list[Path], typer.Argument(help="IMS2.0 messages or other spectra, or folders of them.")
    ],
    nuclides: Annotated[
        list[str], typer.Option("--nuclide", metavar="NAME", help="May be repeated.")
    ],
    out: Annotated[Path, typer.Option(help="The sample table to write, as CSV.")],
    efficiency: Annotated[
        Path | None, typer.Option(help="A table of energy, efficiency and uncertainty.")
    ] = None,
    blank: Annotated[
        Path | None, typer.Option(help="A spectrum whose peaks are subtracted.")
    ] = None,
    false_alarm: Annotated[
        float, typer.Option(metavar="P", help="The chance of a detection without the nuclide.")
    ] = 0.05,
    live_time: Annotated[
        float | None, typer.Option(metavar="S", help="For samples whose files have none.")
    ] = None,
    blank_live_time: Annotated[
        float | None, typer.Option(metavar="S", help="For a blank whose file has none.")
    ] = None,
    calibration: options.Calibration = None,
    areas: options.Areas = None,
    seed: int = 0,
) -> None:
    """Measure nuclides in spectra, and write the sample table that locate reads."""
    from jaxrecon.cli.jobs import measure_and_save
    from jaxrecon.cli.session import finish, numbers, session

    with session(out.parent):
        converged = measure_and_save(
            files,
            out,
            nuclides,
            efficiency=efficiency,
            blank=blank,
            false_alarm=false_alarm,
            live_time=live_time,
            blank_live_time=blank_live_time,
            calibration=numbers("--calibration", calibration, "C0,C1,..."),
            areas=areas and areas.value,
            seed=seed,
        )
        finish(converged)


@app.command()
def report(
    result: Annotated[Path, typer.Argument(help="A result.nc, or its folder.")],
    out: Annotated[
        Path | None, typer.Option(help="The page to write, in place of report.html beside it.")
    ] = None,
    geojson: Annotated[
        Path | None, typer.Option(help="Also write a source's credible regions to this file.")
    ] = None,
) -> None:
    """Draw a result's report again."""
    from jaxrecon.cli.reports import draw_again
    from jaxrecon.cli.session import session

    with session():
        draw_again(result, out, geojson)


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Folder for the inputs and results.")] = Path(
        "jaxrecon-demo"
    ),
) -> None:
    """Go from a simulated release's spectra to its source, and analyse an ore. The inputs stay."""
    from jaxrecon.analysis.devices import keep_compiled_code
    from jaxrecon.cli.jobs import fit_and_save, locate_and_save
    from jaxrecon.cli.session import finish, progress, session
    from jaxrecon.simulate.demo import SPECTRUM_NOTE, write_demo

    with session(out, out / "spectrum"):
        keep_compiled_code()
        with progress() as update:
            case = write_demo(out, update)
        located = locate_and_save(case, out)
        typer.echo(f"The inputs are beside them: edit {out / 'case.toml'} to make your own case.\n")
        fitted = fit_and_save(out / "spectrum.csv", out / "spectrum", note=SPECTRUM_NOTE)
        finish(located, fitted)


@app.command()
def bench(
    only: Annotated[
        list[Part] | None, typer.Option(case_sensitive=False, help="May be repeated.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="One size of each, without scaling and paper.")
    ] = False,
    json: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            dir_okay=False,
            writable=True,
            allow_dash=True,
            help="Write the JSON here, not below the table. With -, print it alone.",
        ),
    ] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=1, help="Stop then, and report what was measured."),
    ] = None,
) -> None:
    """Measure speed and memory on this device, with simulated inputs. It takes a few minutes."""
    from jaxrecon.cli.bench import measure_and_print

    measure_and_print(only or [], quick, json, time_limit)
