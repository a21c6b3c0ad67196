"""Peaks from the posterior's atoms, which have no labels and always include tiny ones.

A peak is an interval around a mode of the visible atoms' positions. It is there in a draw if the
atoms in that interval add up to a visible area.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri

from jaxrecon.analysis.spectra.segment import Segment
from jaxrecon.sampling.diagnostics import effective_sample_size, r_hat

VISIBLE = 1.5  # In sds of the background under a line.
LEAST_PROBABILITY = 0.05
_STEP, _EXTENT = (
    0.1,
    2.0,
)  # In sigmas: the histogram's bins, and the most that a peak spans each way.


@dataclass(frozen=True)
class Peak:
    """Each array is (chain, draw). Position and sigma are NaN where there is no atom."""

    low: float
    high: float
    area: np.ndarray
    position: np.ndarray
    sigma: np.ndarray
    present: np.ndarray
    num_lines: np.ndarray

    @cached_property
    def probability(self) -> float:
        return float(self.present.mean())

    @cached_property
    def centre(self) -> float:
        return float(self.position[self.present].mean())

    @cached_property
    def width(self) -> float:
        return float(self.sigma[self.present].mean())

    @cached_property
    def mixing(self) -> tuple[float, float]:
        return mixing(self.area)


def mixing(trace: np.ndarray) -> tuple[float, float]:
    """R-hat and ESS of (chain, draw), on ranks made normal (Vehtari et al. 2021)."""
    _, index, ties = np.unique(trace, return_inverse=True, return_counts=True)
    normal = ndtri((np.cumsum(ties) - ties / 2) / trace.size)[index.reshape(*trace.shape, 1)]
    return float(r_hat(normal)[0]), float(effective_sample_size(normal)[0])


class _Atoms:
    """A segment's atoms in order of position."""

    def __init__(self, segment: Segment) -> None:
        self.shape, alive = segment.area.shape[:2], segment.area > 0
        order = np.argsort(segment.position[alive])
        self.draw = np.flatnonzero(alive)[order] // alive.shape[2]
        self.area, self.position, self.sigma = (
            part[alive][order] for part in (segment.area, segment.position, segment.sigma)
        )
        self.least = VISIBLE * np.interp(self.position, segment.stretch.centres, segment.noise)

    def peak(self, low: float, high: float) -> Peak:
        inside = slice(*np.searchsorted(self.position, [low, high]))
        area = self.area[inside]

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(self.draw[inside], values, np.prod(self.shape)).reshape(self.shape)

        summed = total(area)
        divisor = np.where(summed > 0, summed, np.nan)
        position, sigma, least = (
            total(area * values[inside]) / divisor
            for values in (self.position, self.sigma, self.least)
        )
        lines = total(
            area > np.maximum(self.least[inside], 0.1 * summed.ravel()[self.draw[inside]])
        )
        return Peak(low, high, summed, position, sigma, summed > least, lines)


def find_peaks(segment: Segment) -> list[Peak]:
    atoms = _Atoms(segment)
    peaks = [atoms.peak(*bounds) for bounds in _intervals(atoms, segment)]
    peaks = [peak for peak in peaks if peak.probability > 0]
    joined = [_is_one_peak(*pair) for pair in pairwise(peaks)]
    while any(joined):
        first = min(np.flatnonzero(joined), key=lambda n: peaks[n + 1].centre - peaks[n].centre)
        peaks[first : first + 2] = [atoms.peak(peaks[first].low, peaks[first + 1].high)]
        del joined[first]
        for n in {max(first - 1, 0), first} & set(range(len(joined))):
            joined[n] = _is_one_peak(peaks[n], peaks[n + 1])
    return [peak for peak in peaks if peak.probability >= LEAST_PROBABILITY]


def _intervals(atoms: _Atoms, segment: Segment) -> list[tuple[float, float]]:
    """From each mode of the visible atoms' density to the valleys on either side."""
    start, stop = segment.stretch.edges[[0, -1]]
    visible = atoms.area > atoms.least
    grid = np.arange(start - 1, stop + 1, _STEP)
    # A faint line wanders, so its atoms are smoothed more than a strong line's.
    faint = atoms.area < 6 * atoms.least
    density = sum(
        gaussian_filter1d(np.histogram(atoms.position[visible & kind], grid)[0] / _STEP, sd / _STEP)
        for kind, sd in ((faint, 0.35), (~faint, 0.2))
    )
    density = np.asarray(density) / math.prod(atoms.shape)
    middle = density[1:-1]
    modes = 1 + np.flatnonzero((middle > density[:-2]) & (middle >= density[2:]) & (middle > 0.02))
    valleys = [
        left + np.flatnonzero(density[left:right] == density[left:right].min()).mean()
        for left, right in pairwise(modes)
    ]
    bounds = grid[0] + _STEP * (np.array([0, *valleys, len(grid)]) + 0.5)
    centres = grid[modes] + _STEP / 2
    return [
        (max(low, centre - _EXTENT), min(high, centre + _EXTENT))
        for centre, low, high in zip(centres, bounds[:-1], bounds[1:], strict=False)
    ]


def _is_one_peak(first: Peak, second: Peak) -> bool:
    """Whether neighbours are two places for one line, or lines that the data cannot share out."""
    distance = (second.centre - first.centre) / max(first.width, second.width)
    if distance > 3:
        return False
    both = (first.present & second.present).mean()
    exclusive = both < 0.5 * first.probability * second.probability
    areas = np.array([first.area.ravel(), second.area.ravel()])
    loose = (areas.std(1) / areas.mean(1)).max() > 0.5 and np.corrcoef(areas)[0, 1] < -0.7
    return bool(distance < 0.9 or loose or (both < 0.5 and distance < (2.4 if exclusive else 1.6)))
