"""The commands that make, convert and show sensitivity fields."""

from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer()

_PANEL = "What the files cannot say, as under srs in a case file"


def _key(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=_PANEL)


Coordinates = Annotated[str | None, _key("What SRM rows give of a cell.", metavar="centre|corner")]
Released = Annotated[float | None, _key("The amount released in each backward run.")]
FirstIndex = Annotated[int | None, _key("The number of the first SRM step.", metavar="0|1")]
DecayApplied = Annotated[
    bool | None, _key("Whether the fields include decay.", "--decay-applied/--no-decay-applied")
]
Species = Annotated[str | None, _key("Which of several, by name or by number from 1.")]
Height = Annotated[
    str | None, _key("Of the release, in m. By default, the lowest layer.", metavar="H|LOW,HIGH")
]
AirDensity = Annotated[
    str | None, _key("In kg/m3, for FLEXPART in mixing ratios.", metavar="D|SOURCE,STATIONS")
]
Nest = Annotated[bool | None, _key("Read FLEXPART's nested grid.", "--nest")]


@app.command()
def footprints(
    winds: Annotated[Path, typer.Argument(help="NetCDF with u and v over time, lat and lon.")],
    samples: Annotated[Path, typer.Argument(help="A sample table with lon, lat, start and stop.")],
    out: Annotated[Path, typer.Option(help="The sensitivity NetCDF file to write.")],
    level: Annotated[
        list[float] | None, typer.Option(help="Which of several. Repeat it to take their mean.")
    ] = None,
    mixing_depth: Annotated[float, typer.Option(metavar="M", help="The layer's depth.")] = 1500.0,
    initial_sigma: Annotated[float, typer.Option(metavar="M", help="A new puff's sd.")] = 20_000.0,
    growth: Annotated[float, typer.Option(metavar="M/H", help="Of a puff's sd.")] = 4000.0,
    half_life: Annotated[
        float | None, typer.Option(metavar="S", help="Without it, locate applies any decay.")
    ] = None,
    hours: Annotated[float, typer.Option(metavar="H", help="How far to go back, at most.")] = 336.0,
    cell: Annotated[
        float | None, typer.Option(metavar="DEGREES", help="By default, 0.1 to 1.")
    ] = None,
    step: Annotated[float | None, typer.Option(metavar="H", help="By default, 1 or 3.")] = None,
) -> None:
    """Compute first-look sensitivity fields from one layer of wind, without a transport model."""
    import jaxrecon
    from jaxrecon.analysis.devices import keep_compiled_code
    from jaxrecon.cli.session import session
    from jaxrecon.io.conversion import check_spares

    with session(out.parent):
        keep_compiled_code()
        check_spares([out], [winds, samples])
        fields = jaxrecon.footprints(
            winds,
            samples,
            level=level or (),
            mixing_depth=mixing_depth,
            initial_sigma=initial_sigma,
            growth=growth,
            half_life=half_life,
            hours=hours,
            cell=cell,
            step=step,
        )
        _write(fields, out, srm=False)
        typer.echo("This is a first look: one layer of air, with no shear, deposition or terrain.")


@app.command()
def convert(
    context: typer.Context,
    source: Annotated[
        Path, typer.Argument(metavar="PATH", help="A file or folder of fields, or a case file.")
    ],
    out: Annotated[Path, typer.Option(help="The NetCDF file to write, or the folder for --srm.")],
    srm: Annotated[bool, typer.Option("--srm", help="Write gzipped SRM files.")] = False,
    coordinates: Coordinates = None,
    released: Released = None,
    first_index: FirstIndex = None,
    decay_applied: DecayApplied = None,
    species: Species = None,
    height: Height = None,
    air_density: AirDensity = None,
    nest: Nest = None,
) -> None:
    """Store SRM, HYSPLIT or FLEXPART fields once as NetCDF, or any fields as SRM."""
    from jaxrecon import read_fields
    from jaxrecon.cli.session import session

    with session(out if srm else out.parent):
        keys = _stated_keys(context, source)
        if source.suffix.lower() == ".toml":
            from jaxrecon.analysis.sources.case_fields import fields_of_case

            _write(fields_of_case(source), out, srm)
        else:
            _write(read_fields(source, **keys), out, srm)


@app.command()
def inspect(
    context: typer.Context,
    path: Annotated[
        Path, typer.Argument(help="A case file, fields, winds, a table, a spectrum or a result.")
    ],
    coordinates: Coordinates = None,
    released: Released = None,
    first_index: FirstIndex = None,
    decay_applied: DecayApplied = None,
    species: Species = None,
    height: Height = None,
    air_density: AirDensity = None,
    nest: Nest = None,
) -> None:
    """Read a case or a file through, and show what it holds and what would be assumed."""
    from jaxrecon.cli.inspection import describe
    from jaxrecon.cli.session import progress, session

    with session():
        with progress():
            text = describe(path, _stated_keys(context, path))
        typer.echo(text)


def _stated_keys(context: typer.Context, path: Path) -> dict[str, Any]:
    from jaxrecon.cli.session import numbers
    from jaxrecon.io.errors import InputError

    keys = {
        name: value
        for name, value in context.params.items()
        if value is not None and name not in ("path", "source", "out", "srm")
    }
    if keys and path.suffix.lower() == ".toml":
        raise InputError(f"{path}: write {next(iter(keys))} under srs in the case file, not here.")
    for name in {"height", "air_density"} & set(keys):
        values = numbers(f"--{name.replace('_', '-')}", keys[name], "one or two", most=2) or []
        keys[name] = values[0] if len(values) == 1 else tuple(values)
    return keys


def _write(fields: Any, out: Path, srm: bool) -> None:
    from jaxrecon import write_fields
    from jaxrecon.cli.session import progress
    from jaxrecon.report.inputs import fields_in_words

    with progress() as update:
        written = write_fields(fields, out, srm=srm, progress=update)
    typer.echo(f"{fields_in_words(fields.labels)}\n")
    if srm:
        attrs, keys = fields.labels.attrs, 'coordinates = "centre"'
        if "decay_applied" in attrs:
            keys += f", decay_applied = {str(bool(attrs['decay_applied'])).lower()}"
        if "misplacement" in attrs:
            keys += f", misplacement = {attrs['misplacement']:g}"
        typer.echo(f"Wrote {len(written)} SRM files in {out}. Read them with {keys}.")
    else:
        typer.echo(f"Wrote {out}.")
