"""A known line's net area, from the posterior's draws but free of the prior of its area.

A decision threshold needs an estimate that is unbiased, even below zero. Given the area A, the
draws of everything else do not depend on A's prior. Let r be the residual that a draw leaves under
the line, v its variance if all else were known, and v / k the estimate's. If the likelihood is near
normal, then

    E[r | A] = k (estimate - A)   and   var(r | A) = (1 - k) v.
"""

import numpy as np

from jaxrecon.analysis.spectra.segment import Segment, flat
from jaxrecon.spectrum.response import FWHM_PER_SIGMA

_NUM_DRAWS = 500
_HALF_WIDTH, _CORE = 5.5, 3.2  # Sigmas: of the bins that are used, and of those that are summed.
_SHAPE_ERROR = 0.003  # In the share of a line that lies outside its core.
_PLAIN = 8.0  # Sds of the background, from which the prior no longer matters.
_LEAST_SHARE = 0.3  # Of k.


def net_area(
    segment: Segment, position: float, intruders: tuple[np.ndarray, ...], *, gaussian: bool
) -> tuple[float, float, float, float]:
    """The fields of `NetAreas`. `intruders` are other lines' positions, areas and sds."""
    stretch, draws = segment.stretch, segment.spread_draws(_NUM_DRAWS)
    sigma = np.interp(position, stretch.centres, segment.usual_sigma)
    share = float(segment.gaussian_shares.mean()) if gaussian else 1.0
    places, (other_area, other_sd) = (
        np.append(position, intruders[0]),
        np.divide(intruders[1:], share),
    )
    there = abs(segment.position[..., None] - places).min(-1) < FWHM_PER_SIGMA * sigma / 2

    bins = np.flatnonzero(abs(stretch.centres - position) < _HALF_WIDTH + np.diff(stretch.edges))
    edges = stretch.edges[bins[0] : bins[-1] + 2]
    shapes = segment.shapes(edges, places, np.full(places.size, sigma))
    rest = segment.background(draws)[:, bins] + segment.peak_counts(edges, draws, ~there)
    own = segment.peak_counts(edges, draws, there)
    absent = rest.mean(0) + other_area @ shapes[1:]
    weights = shapes[0] / absent / (shapes[0] ** 2 / absent).sum()
    variance, cumulant = weights**2 @ absent, weights**3 @ absent

    fitted, residual = own @ weights, (stretch.counts[bins] - rest - own) @ weights
    covariance = np.cov(fitted, residual)
    scatter = covariance[1, 1] - covariance[0, 1] ** 2 / (covariance[0, 0] + 1e-9 * variance)
    # The sampler's likelihood is tempered, as if the counts varied by this much.
    tempered = weights**2 @ ((absent + fitted.mean() * shapes[0]) / segment.weight[bins])
    known = np.clip(1 - scatter / tempered, _LEAST_SHARE, 1)

    areas = flat(segment.area * there).sum(1)[draws]
    if np.quantile(areas, 0.01) > _PLAIN * np.sqrt(variance / known):
        # A plain line's sum is better known than its shape, so that sets each draw's size.
        core = abs(stretch.centres[bins] - places[:, None]).min(0) < _CORE
        per_count, counts = areas / own[:, core].sum(1), stretch.counts[bins][core].sum()
        areas = per_count * (counts - rest[:, core].sum(1))
        overlap, area = np.ones(other_area.size), areas.mean()
        area_variance = areas.var() + counts * per_count.mean() ** 2 + (_SHAPE_ERROR * area) ** 2
    else:
        overlap, area = shapes[1:] @ weights, fitted.mean() + residual.mean() / known
        excess = max(area - overlap @ other_area, 0)
        variance = max(variance, weights**2 @ (absent / segment.weight[bins]))
        area_variance = variance / known + excess * weights**2 @ shapes[0]
    doubt = (overlap @ other_sd) ** 2
    return (
        share * (area - overlap @ other_area),
        share**2 * (area_variance + doubt),
        share**2 * (variance / known + doubt),
        share**3 * cumulant,
    )
