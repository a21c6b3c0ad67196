"""The peaks and background of a spectrum."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import xarray as xr
from threadpoolctl import ThreadpoolController

from jaxrecon.analysis.methods import check_method, silent
from jaxrecon.analysis.results import as_json, versions
from jaxrecon.analysis.seeds import check_seed
from jaxrecon.analysis.spectra import checks
from jaxrecon.analysis.spectra.auto import run_auto
from jaxrecon.analysis.spectra.convergence import SEAM, Analysed
from jaxrecon.analysis.spectra.groups import Groups
from jaxrecon.analysis.spectra.measured import Measured
from jaxrecon.analysis.spectra.nuclides import known_names, with_nuclides
from jaxrecon.analysis.spectra.peak_table import Peak
from jaxrecon.analysis.spectra.published import run_published
from jaxrecon.analysis.spectra.segment import Segment
from jaxrecon.analysis.spectra.settings import Gibbs
from jaxrecon.analysis.spectra.survey import survey
from jaxrecon.io.errors import require
from jaxrecon.io.result_file import FORMAT_VERSION


# On matrices as small as the rough fits', BLAS threads only spin.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def fit_spectrum(
    spectrum: xr.DataArray,
    *,
    energy_range: tuple[float, float] | None = None,
    method: str = "auto",
    seed: int = 0,
    lines: Sequence[float] = (),
    fwhm: float | Sequence[float] | None = None,
    nuclides: str | Sequence[str] = (),
    recalibrate: bool | None = None,
    areas: str | None = None,
    sampler: Gibbs | None = None,
    progress: Callable[[str], object] = silent,
) -> xr.DataTree:
    """Find a spectrum's peaks and background. Energies are in keV, or channels if uncalibrated.

    Parameters
    ----------
    spectrum
        From `read_spectrum`, or `xarray.DataArray(counts, coords={"energy": centres})`, or single
        events' energies along a dimension `event`.
    energy_range
        The part to analyse. The resolution is still learned from the whole spectrum.
    method
        "auto", or "published" for the paper's model and blocked Gibbs sampler.
    lines
        Energies at which to give the area and its upper limit, whether or not a peak is there.
    fwhm
        The resolution, if it should not be learned: one FWHM, or a, b, c in FWHM^2 = a + bE + cE^2.
    nuclides
        That are known to be there. They can give a scale to a spectrum that has none.
    recalibrate
        Whether to refine the energy scale from the lines, if they are convincing. By default that
        is done to a scale that a file stores, and not to one from a table, an array or the user.
    areas
        "full", with the tails; or "gaussian", as a fitted Gaussian would have them. The default is
        "gaussian" for a station's message, whose efficiencies are for such areas.

    Returns
    -------
    The groups `peaks` (the table), `nuclides`, `posterior`, `curves`, `observed_data` and, if any
    were named, `lines`. See the attributes `converged` and `warnings`.
    """
    check_method(method)
    check_seed(seed)
    sampler, measured = sampler or Gibbs(), Measured.of(spectrum)
    require(
        method == "published" or (sampler.centre, sampler.shift) == ("flat", "uniform"),
        'centre and shift are settings of method="published". Use that, or leave them out.',
    )
    named, gaussian = known_names(nuclides), uses_gaussian_areas(spectrum, areas)
    if recalibrate is None:
        recalibrate = measured.unit != "keV" or measured.attrs.get("scale") == "stored"
    progress("Learning the resolution")
    surveyed = survey(measured, fwhm=fwhm, named=named, recalibrate=recalibrate)
    measured, layout = surveyed.measured, surveyed.layout
    first, stop = measured.channel_range(energy_range)
    ends = measured.energy(np.array([first, stop]) - 0.5)
    lines = np.ravel(lines).tolist()
    for line in lines:
        require(
            bool(ends[0] <= line <= ends[1]),
            f"The line at {line:g} is outside what is analysed, {ends[0]:.6g} to {ends[1]:.6g}. "
            "Widen the range, or leave the line out.",
        )

    if method == "auto":
        spans = layout.windows(*layout.edges[[first, stop]])
        analysed = run_auto(layout, spans, sampler, seed, progress)
    else:
        analysed = [run_published(measured, layout, first, stop, sampler, seed, progress)]

    progress("Summing up")
    segments, peaks = _joined(analysed)
    low, high = layout.listed
    if method == "published":  # Its atoms cannot leave the range, so they gather at its ends.
        low, high = max(low, layout.edges[first] + 0.5), min(high, layout.edges[stop] - 0.5)
    groups = Groups(measured, layout, segments, gaussian)
    warnings = [
        *measured.warnings,
        *(checks.assumed_resolution(layout) if fwhm is None else []),
        *checks.doubtful_windows(groups, analysed, sampler.min_ess),
        *checks.unlisted_bumps(groups, [peak for peak in peaks if not low < peak.centre < high]),
    ]
    peaks = [peak for peak in peaks if low < peak.centre < high]
    unused = ("centre", "shift") if method == "auto" else ()
    settings = {name: value for name, value in vars(sampler).items() if name not in unused}
    attrs = {
        "format_version": FORMAT_VERSION,
        "kind": "spectrum",
        "method": method,
        "seed": seed,
        "converged": int(all(part.converged for part in analysed)),
        "warnings": as_json(warnings),
        "energy_unit": measured.unit,
        "energy_range": ends,
        "energy_scale": as_json(surveyed.record),
        "areas": "gaussian" if gaussian else "full",
        "r_hat": max(part.r_hat for part in analysed),
        "ess": min(part.ess for part in analysed),
        "num_windows": len(analysed),
        "num_sweeps": max(segment.num_sweeps for segment in segments),
        "settings": as_json(
            {"sampler": settings, "resolution": {"fwhm": fwhm}, "identification": {"named": named}}
        ),
        "versions": versions(),
        "input_hashes": as_json(
            {measured.attrs.get("file", "spectrum"): measured.attrs["sha256"]}
            if "sha256" in measured.attrs
            else {}
        ),
    } | {
        name: measured.attrs[name]
        for name in ("file", "note", "live_time", "real_time")
        if name in measured.attrs
    }
    table, found = with_nuclides(groups.peaks(peaks), surveyed, ends, named)
    datasets = {
        "/": xr.Dataset(attrs=attrs),
        "peaks": table,
        "nuclides": found,
        "posterior": groups.posterior(peaks),
        "curves": groups.curves(first, stop),
        "observed_data": groups.observed(first, stop),
    }
    if lines:
        datasets["lines"] = groups.lines(lines, np.random.default_rng(seed))
    return xr.DataTree.from_dict(datasets)


def uses_gaussian_areas(spectrum: xr.DataArray, areas: str | None) -> bool:
    require(areas in (None, "full", "gaussian"), f'areas is {areas!r}. Use "full" or "gaussian".')
    return areas == "gaussian" if areas else spectrum.attrs.get("format") == "PHD"


def _joined(analysed: list[Analysed]) -> tuple[list[Segment], list[Peak]]:
    """Move each seam away from peaks, so that none is lost or counted twice."""
    seams = [analysed[0].segment.low]
    for left, right in pairwise(analysed):
        places = left.segment.high + np.linspace(-0.75 * SEAM, 0.75 * SEAM, 25)
        crowding = sum(
            (
                peak.probability * np.exp(-0.5 * (places - peak.centre) ** 2)
                for peak in left.peaks + right.peaks
            ),
            1e-6 * abs(places - left.segment.high),
        )
        seams.append(places[crowding.argmin()])
    seams.append(analysed[-1].segment.high)
    parts = list(zip(analysed, pairwise(seams), strict=True))
    return (
        [replace(part.segment, low=low, high=high) for part, (low, high) in parts],
        [peak for part, (low, high) in parts for peak in part.peaks if low <= peak.centre < high],
    )
