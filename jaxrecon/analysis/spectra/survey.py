"""A first look at a whole spectrum: its resolution, its clear peaks and its energy scale."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from numpy.polynomial.polynomial import polyval

from jaxrecon.activity.calibration import Calibration, calibrate, drifted
from jaxrecon.activity.peaks import Peaks
from jaxrecon.analysis.spectra.layout import Layout
from jaxrecon.analysis.spectra.measured import UNCALIBRATED, Measured
from jaxrecon.analysis.spectra.quick_peaks import quick_peaks
from jaxrecon.analysis.spectra.resolution import Resolution, learn_resolution
from jaxrecon.analysis.spectra.rough_fit import Gaussian
from jaxrecon.io.errors import require
from jaxrecon.spectrum.response import FWHM_PER_SIGMA

_FEWEST_LINES = 3  # To prefer the learned resolution to one that the file states.
_NEGLIGIBLE, _NOTABLE = 0.05, 0.5  # Changes of the scale, in FWHMs.


class Survey(NamedTuple):
    measured: Measured  # On the scale that is used.
    layout: Layout
    peaks: Peaks  # On that scale too.
    calibration: Calibration | None
    to_kev: Polynomial | None  # From that scale to the one that the lines suggest.
    record: dict[str, object]  # What became of the scale.


def survey(
    measured: Measured,
    *,
    fwhm: float | Sequence[float] | None = None,
    stated_fwhm: Sequence[float] | None = None,
    named: Sequence[str] = (),
    suspected: Sequence[str] = (),
    recalibrate: bool = True,
) -> Survey:
    """`stated_fwhm` and `suspected` nuclides serve only if the spectrum has too few lines."""
    resolution = learn_resolution(measured.counts, measured.zero)
    if fwhm is None and resolution.num_lines < _FEWEST_LINES:
        fwhm = stated_fwhm
    layout = Layout(
        measured.counts, measured.zero, _resolution(measured, resolution, fwhm), measured.trimmed
    )
    peaks, stored = quick_peaks(measured, layout), measured.unit == "keV"
    found = calibrate(peaks, named, stored=stored) if stored or named else None
    if found is None and stored and suspected:
        found = drifted(peaks, suspected)
    unchanged = Polynomial([0, 1])
    if found is None:
        if named:
            doubt = f"The peaks do not settle an energy scale for {', '.join(named)}."
            measured = replace(measured, warnings=[*measured.warnings, doubt])
        outcome: dict[str, object] = {"outcome": "unchecked" if stored else "none"}
        return Survey(measured, layout, peaks, None, unchanged if stored else None, outcome)

    lines = np.concatenate([one.peaks for one in found.identified.found])
    energy, change = peaks.energy[lines], (found.scale - unchanged)(peaks.energy[lines])
    in_fwhms = abs(change) / peaks.fwhm_at(energy)
    significant = ((in_fwhms > _NEGLIGIBLE) & (abs(change) > 3 * found.sd[lines])).any()
    worst = abs(change).argmax()
    record: dict[str, object] = {"num_lines": found.num_lines, "scatter": found.scatter}
    if stored:
        record |= {
            "largest_change": float(change[worst]),
            "at": float(energy[worst] + change[worst]),
        }
    side, place = "low" if change[worst] > 0 else "high", energy[worst] + change[worst]
    words = f"{abs(change[worst]):.2f} keV too {side} at {place:.0f} keV"
    if not (significant and recalibrate):
        if significant and stored and in_fwhms.max() > _NOTABLE:
            doubt = f"The energy scale is kept as given, but the lines suggest that it is {words}."
            measured = replace(measured, warnings=[*measured.warnings, doubt])
        record["outcome"] = "kept" if significant else "confirmed"
        return Survey(measured, layout, peaks, found, found.scale, record)

    warnings = [warning for warning in measured.warnings if warning != UNCALIBRATED]
    if stored and in_fwhms.max() > _NOTABLE:
        warnings.append(f"The stored energy scale was {words}, and has been refined.")
    measured = replace(
        measured, energies=found.scale(measured.energies), unit="keV", warnings=warnings
    )
    channels = measured.first_channel + np.arange(measured.energies.size)
    record["coefficients"] = Polynomial.fit(channels, measured.energies, 3).convert().coef.tolist()
    record["outcome"] = "refined" if stored else "found"
    return Survey(measured, layout, peaks.rescaled(found.scale), found, unchanged, record)


def _resolution(
    measured: Measured, resolution: Resolution, fwhm: float | Sequence[float] | None
) -> Resolution:
    if fwhm is None:
        require(
            measured.events is None or resolution.num_lines > 0,
            "No line among the events is clear enough to show the resolution. Give the FWHM.",
        )
        return resolution
    require(np.size(fwhm) > 0, "fwhm is empty. Give one FWHM, or leave it out.")
    terms, channels = np.atleast_1d(fwhm).astype(float), resolution.channels
    squares = polyval(measured.energy(channels), terms * abs(terms) if terms.size == 1 else terms)
    squares /= (measured.energy(channels + 0.5) - measured.energy(channels - 0.5)) ** 2
    require(
        bool(((squares > 0.25) & (squares < (len(measured.counts) / 4) ** 2)).all()),
        f"fwhm is {fwhm}. It must be over half a channel and under a quarter of the spectrum, "
        "throughout. Give one FWHM, or a, b, c in FWHM^2 = a + bE + cE^2.",
    )
    log_sigma = np.log(squares**0.5 / FWHM_PER_SIGMA)
    return replace(resolution, log_sigma=Gaussian(log_sigma, np.full_like(log_sigma, 0.03)))
