"""What a spectrum's result should warn of."""

import numpy as np

from jaxrecon.analysis.spectra.convergence import MAX_R_HAT, Analysed
from jaxrecon.analysis.spectra.groups import Groups
from jaxrecon.analysis.spectra.layout import Layout
from jaxrecon.analysis.spectra.peak_table import Peak
from jaxrecon.analysis.spectra.window_model import NUM_SLOTS
from jaxrecon.spectrum.response import FWHM_PER_SIGMA

_MAX_RESIDUAL = 6.0


def assumed_resolution(layout: Layout) -> list[str]:
    if layout.resolution.num_lines:
        return []
    assumed = FWHM_PER_SIGMA * layout.resolution.sigma(np.zeros(1))[0]
    return [
        f"No line is clear enough to show the resolution, so a FWHM of {assumed:.1f} channels is "
        "assumed. Upper limits depend on it: give the FWHM if known."
    ]


def unlisted_bumps(groups: Groups, peaks: list[Peak]) -> list[str]:
    return [
        f"A bump at {groups.energy(np.array(peak.centre)):.1f} {groups.measured.units} is too near "
        "an end to be told from a threshold or a line beyond it, so it is not listed."
        for peak in peaks
        if peak.probability > 0.9
    ]


def doubtful_windows(groups: Groups, analysed: list[Analysed], min_ess: float) -> list[str]:
    warnings, unit = [], groups.measured.units
    for segment, _, r_hat, ess, converged in analysed:
        low, high = groups.energy(np.array([segment.low, segment.high]))
        if not converged:
            warnings.append(
                f"The budget of {segment.num_sweeps:,} sweeps ended before {low:.0f} to {high:.0f} "
                f"{unit} had converged: R-hat is {r_hat:.3f} (limit {MAX_R_HAT}) and ESS is "
                f"{ess:.0f} (target {min_ess:g}). Allow more sweeps."
            )
        inside = (segment.stretch.centres > segment.low) & (segment.stretch.centres < segment.high)
        misfit = np.where(inside, abs(segment.residuals()), 0)
        if misfit.max() > _MAX_RESIDUAL:
            place = groups.energy(segment.stretch.centres[np.argmax(misfit > _MAX_RESIDUAL)])
            warnings.append(
                f"The model fits poorly near {place:.0f} {unit}, by up to {misfit.max():.0f} "
                "standard deviations. Look at the residuals before trusting peaks there."
            )
        if (segment.area > 0).sum(-1).max() == NUM_SLOTS == segment.area.shape[-1]:
            warnings.append(
                f"From {low:.0f} to {high:.0f} {unit} all {NUM_SLOTS} places for lines were used, "
                "so faint lines may be missing there."
            )
    return warnings
