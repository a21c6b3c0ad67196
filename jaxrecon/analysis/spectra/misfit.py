"""What a rough fit learns about the limits of its own model."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from jaxrecon.analysis.spectra.rough_fit import MASSES, Fit
from jaxrecon.spectrum.collapsed.model import ORDINARY

ERROR_LADDER = np.append(0, np.geomspace(1e-5, 0.05, 40))
_LEAST_ERROR = 0.003
_TAIL_ERROR = 0.15  # Of the tails' share: real tails are not quite exponential.
_MAX_ROUGHNESS = 0.08  # Any more, and the spline could pass for a line.
_BROAD_ERROR = 0.02  # Doppler and X-ray profiles are not Gaussian.


def profile_envelope(fit: Fit, errors: np.ndarray | float = 1.0) -> np.ndarray:
    """The counts to which an error of the profile is proportional. Wings are known worst."""
    offsets = (fit.stretch.centres - fit.atoms[1][:, None]) / fit.sigmas[:, None]
    heights = 0.4 * errors * fit.atoms[0] / fit.sigmas
    return heights @ (1 + (offsets / 2.5) ** 2) ** -2 * np.diff(fit.stretch.edges)


def reweighted(fit: Fit, shape_error: float, channel_error: float) -> Fit:
    """Temper each bin's likelihood, so that its variance gains these relative errors."""
    tails = fit.shape[MASSES].sum()
    ordinary = max(shape_error, _TAIL_ERROR * tails / (1 + tails))
    errors = np.maximum(_BROAD_ERROR * (fit.kinds != ORDINARY), ordinary)
    errors = np.maximum(
        errors, 0.6 * np.interp(fit.atoms[1], fit.stretch.centres, fit.stretch.skew)
    )
    extra = profile_envelope(fit, errors) ** 2 + (channel_error * fit.background) ** 2
    return replace(fit, weight=fit.expected / (fit.expected + extra))


def leverage(fit: Fit) -> np.ndarray:
    """How much of each bin's noise the fit follows."""
    own = ((fit.covariance @ fit.slopes) * fit.slopes).sum(0)
    return np.clip(own * fit.weight / fit.expected, 0, 0.99)


def channel_error(fit: Fit) -> float:
    """The least relative error of the background's bins that the residuals allow."""
    peaks = fit.expected - fit.background
    quiet = (peaks < fit.background) & (fit.background > 300)
    if quiet.sum() < 8:
        return 0.0
    squares = ((fit.stretch.counts - fit.expected) ** 2 / (1 - leverage(fit)))[quiet]
    variance = fit.expected[quiet] + np.outer(ERROR_LADDER, fit.background[quiet]) ** 2
    # Capped, so that a line still to be found does not pass for noise.
    excess = np.minimum(squares / variance, 9).mean(1) - 1 - 2 * np.sqrt(2 / quiet.sum())
    return float(ERROR_LADDER[np.argmax(excess < 0)] if excess[-1] < 0 else ERROR_LADDER[-1])


def resmoothed(fit: Fit) -> Fit:
    """Update the spline's local roughness, by the rule of Fellner and Schall."""
    stretch, size = fit.stretch, len(fit.spline)
    variance = ((stretch.bends @ fit.covariance[:size, :size]) * stretch.bends).sum(1)
    freedom = np.clip(1 - variance / fit.roughness**2, 1e-6, 1)
    squares = (stretch.bends @ fit.spline / stretch.usual_roughness) ** 2
    ratio = np.ones_like(squares)
    # Each scale is shrunk towards the next wider one, by so many degrees of freedom.
    for knots, shrinkage in ((12, 0.5), (2, 0.15)):
        near = gaussian_filter1d(np.array([squares, freedom]), knots, mode="constant")
        near *= knots * np.sqrt(2 * np.pi)
        ratio = (near[0] + shrinkage * ratio) / (near[1] + shrinkage)
    roughness = stretch.usual_roughness * np.sqrt(np.maximum(ratio, 0.05))
    # It grows slowly, so that lines are found before it can swallow them.
    most = np.minimum(2 * fit.roughness, np.clip(8 * stretch.usual_roughness, _MAX_ROUGHNESS, 1))
    return replace(fit, roughness=np.minimum(roughness, most))


def shape_error(fits: list[Fit]) -> float:
    """The error that best explains the residuals of clear lines, with Student's t for outliers."""
    log_posterior = -0.5 * (ERROR_LADDER / 0.01) ** 2
    for fit in fits:
        squares = (fit.stretch.counts - fit.expected) ** 2 / (1 - leverage(fit))
        variance = fit.expected + (channel_error(fit) * fit.background) ** 2
        variance = variance + np.outer(ERROR_LADDER, profile_envelope(fit)) ** 2
        log_posterior -= 0.5 * (np.log(variance) + 21 * np.log1p(squares / variance / 20)).sum(1)
    return max(float(softmax(log_posterior) @ ERROR_LADDER), _LEAST_ERROR)
