"""The nuclides that a user names, and those that a result's peaks belong to."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from jaxrecon.activity.identification import identify
from jaxrecon.activity.peaks import Peaks
from jaxrecon.activity.table import nuclides, parents_of
from jaxrecon.analysis.spectra.survey import Survey
from jaxrecon.io.errors import InputError, listing
from jaxrecon.io.samples import nuclide_name

_LIKELY = 0.5  # The probability from which a peak counts for or against a nuclide.
_UNCHECKED_ERROR = 0.25  # Of a FWHM, in a scale that no lines confirm.


def known_names(names: str | Sequence[str]) -> list[str]:
    """As the table spells them. One text may list several."""
    texts = [names] if isinstance(names, str) else names
    spelt = [nuclide_name(part.strip()) for text in texts for part in text.split(",")]
    for name in spelt:
        if name not in nuclides() and (parents := parents_of(name)):
            choice = " or ".join(parents)
            raise InputError(f"{name} is short-lived, and is counted with a parent. Name {choice}.")
        if name not in nuclides():
            alike = [known for known in nuclides() if known.split("-")[0] == name.split("-")[0]]
            hint = f"It has {listing(alike, 8)}." if alike else "Write a name such as Cs-137."
            raise InputError(f"{name!r} is not in the table of nuclides. {hint}")
    return list(dict.fromkeys(spelt))


def with_nuclides(
    table: xr.Dataset, survey: Survey, ends: np.ndarray, named: Sequence[str]
) -> tuple[xr.Dataset, xr.Dataset]:
    """The peak table with its labels, and the nuclides. Peaks beyond `ends` count too."""
    size = table.sizes["peak"]
    labels = {"nuclide": np.full(size, "", object), "origin": np.full(size, "", object)}
    labels["nuclide_probability"], found = np.full(size, np.nan), []
    if survey.to_kev is not None:
        (rows,) = np.nonzero(table["probability"].values >= _LIKELY)
        peaks, places = _joined(table.isel(peak=rows), survey.peaks, ends)
        identified = identify(peaks.rescaled(survey.to_kev), named, _scale_sd(survey, peaks))
        for column, values in zip(labels.values(), identified[1:], strict=True):
            column[rows] = values[places]
        labels["nuclide_probability"][labels["origin"] == ""] = np.nan
        found = identified.found
    columns = {
        "probability": np.array([one.probability for one in found], float),
        "kind": np.array([one.nuclide.kind for one in found], object),
        "num_peaks": np.array([one.peaks.size for one in found], int),
    }
    names = {"nuclide": np.array([one.nuclide.name for one in found], object)}
    listed = xr.Dataset({name: ("nuclide", values) for name, values in columns.items()}, names)
    return table.assign({name: ("peak", values) for name, values in labels.items()}), listed


def _joined(table: xr.Dataset, quick: Peaks, ends: np.ndarray) -> tuple[Peaks, np.ndarray]:
    """Also where each row of the table went."""
    outside = (quick.energy < ends[0]) | (quick.energy > ends[1])
    columns = {
        name: np.append(table[name].values, getattr(quick, name)[outside])
        for name in Peaks._fields[:5]
    }
    order = np.argsort(columns["energy"])
    peaks = quick._replace(**{name: values[order] for name, values in columns.items()})
    return peaks, np.argsort(order)[: table.sizes["peak"]]


def _scale_sd(survey: Survey, peaks: Peaks) -> np.ndarray:
    if survey.calibration is None:
        return _UNCHECKED_ERROR * peaks.fwhm_at(peaks.energy)
    return np.interp(peaks.energy, survey.peaks.energy, survey.calibration.sd)
