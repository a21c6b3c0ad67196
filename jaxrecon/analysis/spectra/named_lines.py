"""The area of a line that the user names, whether or not a peak is there.

The process's own prior says that a line at any given place is most unlikely, so its posterior
would give an upper limit of zero. The draws are reweighted to another prior: exactly one line lies
within half a FWHM of the place, and every area from zero up is equally likely.
"""

import numpy as np

from jaxrecon.analysis.spectra.peak_table import VISIBLE
from jaxrecon.analysis.spectra.rough_fit import REACH
from jaxrecon.analysis.spectra.segment import Segment, flat
from jaxrecon.spectrum.response import FWHM_PER_SIGMA

_NUM_PLACES, _NUM_AREAS, _MAX_DRAWS = 5, 40, 1000


def area_at(
    segment: Segment, position: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Draws of the area, their weights, and the probability that a peak is there.

    A draw offers the sum of its atoms there or, if it has none, an area from the conditional
    posterior given the rest. By the balance heuristic an offer A weighs 1 / (nu(A) + 1 / I), where
    nu is the atoms' prior intensity there and I is the likelihood ratio's integral over the area.
    """
    stretch, draws = segment.stretch, segment.spread_draws(_MAX_DRAWS)
    sigma = np.interp(position, stretch.centres, segment.usual_sigma)
    noise, half = np.interp(position, stretch.centres, segment.noise), FWHM_PER_SIGMA * sigma / 2
    there = abs(segment.position - position) < half
    own = flat(segment.area * there).sum(1)[draws]

    bins = np.flatnonzero(abs(stretch.centres - position) < 0.6 * REACH + np.diff(stretch.edges))
    edges = stretch.edges[bins[0] : bins[-1] + 2]
    rest = segment.background(draws)[:, bins] + segment.peak_counts(edges, draws, ~there)
    places = position + half * (2 * (np.arange(_NUM_PLACES) + 0.5) / _NUM_PLACES - 1)
    shapes = segment.shapes(edges, places, np.full(_NUM_PLACES, sigma))
    # Beyond this grid a line is so plain that the draws' own atoms carry all the weight.
    step = (12 * noise + 12) / _NUM_AREAS
    areas = step * (np.arange(_NUM_AREAS) + 0.5)
    weight, counts = segment.weight[bins], stretch.counts[bins]
    log_ratio = np.stack(
        [
            np.log1p(areas[:, None] * shape / rest[:, None]) @ (weight * counts)
            - areas * (shape @ weight)
            for shape in shapes
        ]
    )
    ratio = np.cumsum(np.exp(np.minimum(log_ratio, 600)).mean(0), axis=1) + 1e-300
    integral = step * ratio[:, -1]
    cell = (ratio < rng.random((len(draws), 1)) * ratio[:, -1:]).sum(1)
    area = np.where(own > 0, own, step * (cell + rng.random(len(draws))))
    intensity = np.where(area > segment.floor * noise, 2 * half * segment.rate / area, 0)
    weights = 1 / (intensity + 1 / integral)
    return area, weights / weights.sum(), float((own > VISIBLE * noise).mean())
