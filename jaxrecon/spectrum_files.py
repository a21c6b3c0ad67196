"""From a spectrum's file to a result that records how the file was read."""

import json
from pathlib import Path
from typing import Any

import xarray as xr

from jaxrecon.analysis.spectra.fit import fit_spectrum
from jaxrecon.io.spectrum import read_spectrum
from jaxrecon.saving import check_probability, check_spares


def fit_file(
    file: Path,
    out: Path | None,
    *,
    calibration: list[float] | None = None,
    record: int | None = None,
    min_probability: float = 0.5,
    note: str = "",
    **options: Any,
) -> xr.DataTree:
    """`out` is where it will be saved. The other options are `fit_spectrum`'s."""
    check_probability(min_probability)
    spectrum = read_spectrum(file, calibration, record=record)
    if out is not None:
        check_spares(out, [spectrum.attrs["sha256"]], lines=len(options.get("lines", ())) > 0)
    spectrum.attrs |= {"note": note} if note else {}
    result = fit_spectrum(spectrum, **options)
    read = {"reading": {"calibration": calibration, "record": record}}
    result.attrs["settings"] = json.dumps(json.loads(result.attrs["settings"]) | read)
    result.attrs["min_probability"] = min_probability
    return result
