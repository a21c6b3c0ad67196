"""The options that several commands take."""

from enum import StrEnum
from typing import Annotated, Any

import typer


class MethodName(StrEnum):
    auto = "auto"
    published = "published"


class Area(StrEnum):
    full = "full"
    gaussian = "gaussian"


Method = Annotated[MethodName, typer.Option(case_sensitive=False)]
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
Range = Annotated[
    tuple[float, float] | None,
    typer.Option(
        "--range",
        metavar="LOW HIGH",
        help="The part to analyse, in keV, or in channels if there is no calibration.",
    ),
]
Nuclides = Annotated[
    list[str] | None,
    typer.Option(
        "--nuclide",
        metavar="NAME",
        help="Known to be there. May be repeated. It can give a scale to a spectrum with none.",
    ),
]
Recalibrate = Annotated[
    bool | None,
    typer.Option(
        "--recalibrate/--no-recalibrate",
        help="Refine the scale from the lines. By default, only one that a file stores.",
    ),
]
Lines = Annotated[
    list[float] | None,
    typer.Option(
        "--line", metavar="E", help="Give the area and its upper limit here. May be repeated."
    ),
]
Fwhm = Annotated[
    str | None,
    typer.Option(
        metavar="F|a,b,c",
        help="The resolution, instead of learning it: FWHM = F, or FWHM^2 = a + bE + cE^2.",
    ),
]
Record = Annotated[
    int | None, typer.Option(metavar="N", help="Which of a file's spectra to read, from 1.")
]
MinProbability = Annotated[
    float | None,
    typer.Option(
        metavar="P", show_default="0.5", help="List peaks this probable. None below 0.05 are kept."
    ),
]
MaxSweeps = Annotated[
    int | None, typer.Option(metavar="N", help="Each chain's budget, warm-up included.")
]


def of_spectra(context: typer.Context) -> dict[str, Any]:
    """The spectrum options that a command was given, as `fit_file` takes them."""
    from jaxrecon.analysis.spectra.settings import Gibbs
    from jaxrecon.cli.session import numbers

    given, sweeps = context.params, context.params["max_sweeps"]
    plain = (
        "energy_range",
        "nuclides",
        "recalibrate",
        "areas",
        "lines",
        "record",
        "min_probability",
    )
    options = {name: given[name] for name in plain} | {
        "calibration": numbers("--calibration", given["calibration"], "C0,C1,..."),
        "fwhm": numbers("--fwhm", given["fwhm"], "F or a,b,c", most=3),
        "sampler": None if sweeps is None else Gibbs(max_sweeps=sweeps),
    }
    return {name: value for name, value in options.items() if value not in (None, (), [])}
