"""The commands. They import what they need when they run, so that --help is quick."""

import atexit
import gc
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from jaxrecon.bench import Part
from jaxrecon.cli import fields

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(fields.app)


class Method(StrEnum):
    auto = "auto"
    published = "published"


class Area(StrEnum):
    full = "full"
    gaussian = "gaussian"


Areas = Annotated[
    Area | None,
    typer.Option(
        case_sensitive=False,
        help="With the tails, or a fitted Gaussian's, which is the default for IMS messages.",
    ),
]
Calibration = Annotated[
    str | None,
    typer.Option(
        metavar="C0,C1,...",
        help="The centre of channel i, from 0, is C0 + C1 i + ... keV. Replaces the file's.",
    ),
]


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
    method: Annotated[Method, typer.Option(case_sensitive=False)] = Method.auto,
    seed: int = 0,
) -> None:
    """Locate the source of a case."""
    from jaxrecon.cli.jobs import locate_and_save
    from jaxrecon.cli.session import finish, session

    with session(out):
        finish(locate_and_save(case, out, samples, method.value, seed))


@app.command()
def spectrum(
    file: Annotated[Path, typer.Argument(help="A vendor's file, or a table of counts or events.")],
    out: Annotated[
        Path, typer.Option(help="Folder for peaks.csv, result.nc, summary.json and report.html.")
    ],
    energy_range: Annotated[
        tuple[float, float] | None,
        typer.Option(
            "--range",
            metavar="LOW HIGH",
            help="The part to analyse, in keV, or in channels if there is no calibration.",
        ),
    ] = None,
    calibration: Calibration = None,
    nuclides: Annotated[
        list[str] | None,
        typer.Option(
            "--nuclide",
            metavar="NAME",
            help="Known to be there. May be repeated. It can give a scale to a spectrum with none.",
        ),
    ] = None,
    recalibrate: Annotated[
        bool | None,
        typer.Option(
            "--recalibrate/--no-recalibrate",
            help="Refine the scale from the lines. By default, only one that a file stores.",
        ),
    ] = None,
    areas: Areas = None,
    lines: Annotated[
        list[float] | None,
        typer.Option(
            "--line", metavar="E", help="Give the area and its upper limit here. May be repeated."
        ),
    ] = None,
    fwhm: Annotated[
        str | None,
        typer.Option(
            metavar="F|a,b,c",
            help="The resolution, instead of learning it: FWHM = F, or FWHM^2 = a + bE + cE^2.",
        ),
    ] = None,
    record: Annotated[
        int | None, typer.Option(metavar="N", help="Which of a file's spectra to read, from 1.")
    ] = None,
    min_probability: Annotated[
        float,
        typer.Option(metavar="P", help="List peaks this probable. None below 0.05 are kept."),
    ] = 0.5,
    max_sweeps: Annotated[
        int | None, typer.Option(metavar="N", help="Each chain's budget, warm-up included.")
    ] = None,
    method: Annotated[Method, typer.Option(case_sensitive=False)] = Method.auto,
    seed: int = 0,
) -> None:
    """Find a spectrum's peaks, its background and its nuclides."""
    from jaxrecon import Gibbs
    from jaxrecon.cli.jobs import fit_and_save
    from jaxrecon.cli.session import finish, numbers, session

    with session(out):
        converged = fit_and_save(
            file,
            out,
            calibration=numbers("--calibration", calibration, "C0,C1,..."),
            record=record,
            min_probability=min_probability,
            energy_range=energy_range,
            lines=lines or (),
            nuclides=nuclides or (),
            recalibrate=recalibrate,
            areas=areas and areas.value,
            fwhm=numbers("--fwhm", fwhm, "F or a,b,c", most=3),
            sampler=None if max_sweeps is None else Gibbs(max_sweeps=max_sweeps),
            method=method.value,
            seed=seed,
        )
        finish(converged)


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
        float | None, typer.Option(metavar="S", help="For files that have none.")
    ] = None,
    calibration: Calibration = None,
    areas: Areas = None,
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
            calibration=numbers("--calibration", calibration, "C0,C1,..."),
            areas=areas and areas.value,
            seed=seed,
        )
        finish(converged)


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Folder for the inputs and results.")] = Path(
        "jaxrecon-demo"
    ),
) -> None:
    """Go from a simulated release's spectra to its source, and analyse an ore. The inputs stay."""
    from jaxrecon.cli.jobs import fit_and_save, locate_and_save
    from jaxrecon.cli.session import finish, keep_compiled_code, progress, session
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
