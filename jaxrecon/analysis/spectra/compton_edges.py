"""Edges of the continuum as sharp as the resolution, whose shoulders would pass for lines."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import percentile_filter
from scipy.special import ndtr

from jaxrecon.analysis.spectra.rough_fit import Fit


def shoulders(fit: Fit) -> np.ndarray:
    """The positions of lines no higher than the plateau before them, where the continuum falls."""
    position, before = fit.atoms[1], _plateaus(fit)
    after = np.interp(position + 5, fit.stretch.centres, fit.smooth / np.diff(fit.stretch.edges))
    return position[(before > 1.5 * after) & (0.4 * fit.atoms[0] / fit.sigmas < 1.5 * before)]


def _plateaus(fit: Fit) -> np.ndarray:
    """From the counts, since a spline that cannot fall in time sags before the edge."""
    stretch = fit.stretch
    plateau = percentile_filter(stretch.counts / np.diff(stretch.edges), 25, 13, mode="nearest")
    return np.interp(fit.atoms[1] - 6, stretch.centres, plateau)


def with_edge(fit: Fit, place: float) -> Fit:
    """The fit with a blurred step just above `place`, instead of the shoulder's lines."""
    from scipy.optimize import least_squares  # Slow to import, and most spectra need no edge.

    stretch, position = fit.stretch, fit.atoms[1]
    low_lines = 0.4 * fit.atoms[0] / fit.sigmas < 1.5 * _plateaus(fit)
    shoulder = low_lines & (position > place - 14) & (position < place + 3)
    first = position[shoulder].min(initial=place) - 8
    near = np.flatnonzero((stretch.centres > first) & (stretch.centres < place + 10))
    continuum = fit.smooth + fit.atoms[0, shoulder] @ fit.shapes[shoulder]
    target = continuum + stretch.counts - fit.expected
    offset, rate = stretch.centres - place, continuum / stretch.channels

    def factor(edge: np.ndarray) -> np.ndarray:
        return np.exp(-edge[0]) - np.expm1(-edge[0]) * ndtr((edge[1] - offset) / edge[2])

    def residuals(values: np.ndarray) -> np.ndarray:
        level = np.exp(values[3] + values[4] * offset[near]) * stretch.channels[near]
        return (level * factor(values)[near] - target[near]) * (fit.weight / fit.expected)[
            near
        ] ** 0.5

    fall = np.clip(np.log(rate[near[0]] / rate[near[-1]]), 0.2, 9)
    bounds = [0.1, -3, 0.7, -np.inf, -0.2], [10, 5, 3, np.inf, 0.2]
    start = [fall, 1.5, 1.2, np.log(rate[near[0]]), 0]
    values = least_squares(residuals, start, bounds=bounds, max_nfev=15).x
    edge_factor = fit.edge_factor * factor(values)
    log_rate = np.log(rate / edge_factor)
    log_rate[near] = (values[3] + values[4] * offset - np.log(fit.edge_factor))[near]
    spline = np.interp(stretch.knots[2:-2], stretch.centres, log_rate)
    return replace(fit.with_atoms(~shoulder), edge_factor=edge_factor, spline=spline)
