"""The clear peaks of a whole spectrum, without sampling: enough to calibrate and identify it."""

import numpy as np

from jaxrecon.activity.peaks import Peaks
from jaxrecon.analysis.spectra.layout import Layout
from jaxrecon.analysis.spectra.measured import Measured
from jaxrecon.analysis.spectra.resolution import find_bumps
from jaxrecon.analysis.spectra.rough_fit import tails_of
from jaxrecon.spectrum.response import FWHM_PER_SIGMA, Tails, standard_line

_HALF_WIDTH, _NUM_POINTS = 6.0, 24  # In sigmas; and the bins that it is cut into.
_BLOCK = 30.0  # Sigmas in which the continuum is about level.


def quick_peaks(measured: Measured, layout: Layout) -> Peaks:
    """Each bump of about the usual width is fitted with its neighbours, on a slope and a step."""
    resolution = layout.resolution
    bumps = [
        b
        for b in find_bumps(layout.counts)
        if b.sigma < 2 * resolution.sigma(np.array(b.channel)) + 0.5
    ]
    position = layout.position(np.sort([bump.channel for bump in bumps]))
    position = position[np.diff(position, prepend=-np.inf) > 1.5]
    area, area_sd, position_sd = np.zeros((3, position.size))
    for _ in range(3 * bool(position.size)):
        area, area_sd, shift, position_sd = _fit(layout, position)
        position = position + shift.clip(-0.7, 0.7)
    low, high = layout.listed
    kept = np.flatnonzero((area > 3 * area_sd) & (position > low) & (position < high))
    kept = kept[np.argsort(position[kept])]

    def energy(position: np.ndarray) -> np.ndarray:
        return measured.energy(layout.channel(position))

    def sigma(position: np.ndarray) -> np.ndarray:
        position = position.clip(0.5, layout.edges[-1] - 0.5)
        return energy(position + 0.5) - energy(position - 0.5)

    starts = layout.bin_starts(0, len(layout.counts), min(_BLOCK, layout.edges[-1] / 8))
    middles = (layout.edges[starts[1:]] + layout.edges[starts[:-1]]) / 2
    level = [np.median(block) + 0.3 for block in np.split(layout.counts, starts[1:-1])]
    per_sigma = np.array(level) * np.diff(starts) / np.diff(layout.edges[starts])
    grid = np.concatenate([[low], middles[(middles > low) & (middles < high)], [high]])
    return Peaks(
        energy(position[kept]),
        (position_sd * sigma(position))[kept],
        area[kept],
        area_sd[kept],
        FWHM_PER_SIGMA * sigma(position[kept]),
        energy(grid),
        FWHM_PER_SIGMA * sigma(grid),
        1.2 * np.sqrt(2 * np.sqrt(np.pi) * np.interp(grid, middles, per_sigma)),
    )


def tails_at(layout: Layout, position: float) -> Tails:
    shape = layout.resolution.shape(float(layout.channel(np.array(position)))).mean
    return tails_of(shape)


def _fit(layout: Layout, position: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each peak's area and its sd, and the step to a better position and its sd."""
    wanted = position[:, None] + np.linspace(-_HALF_WIDTH, _HALF_WIDTH, _NUM_POINTS + 1)
    starts = np.searchsorted(layout.edges, wanted).clip(max=len(layout.counts))
    counts = np.diff(np.append(0, layout.counts.cumsum())[starts])
    edges, channels = layout.edges[starts], np.diff(starts)
    padded = np.pad(position, 1, constant_values=-1e3)
    offsets = (edges[:, None] - np.stack([position, padded[:-2], padded[2:]], 1)[..., None]).clip(
        -25, 25
    )
    shapes = np.array(
        [
            standard_line(own, tails_at(layout, at))
            for own, at in zip(offsets, position, strict=True)
        ],
        float,
    )
    below, density = shapes[:, 0], shapes[:, 1]
    middles = (offsets[:, 0, 1:] + offsets[:, 0, :-1]) / 2
    continuum = channels[:, None] * np.stack([1 + 0 * middles, middles, below[:, 0, 1:]], 1)
    width = -np.diff(offsets[:, :1] * density[:, :1])
    design = np.concatenate([np.diff(below), -np.diff(density), width, continuum], 1)
    # No shape is exact. Nor can a step be told from a slope, unless the peak is large.
    weight = 1 / (counts + 1 + (0.01 * counts) ** 2)
    size = np.maximum(
        counts.sum(1) - _NUM_POINTS * np.median(counts, 1), np.sqrt(counts.sum(1)) + 1
    )
    loose = np.ones((position.size, design.shape[1])) * (100 * counts.sum(1) + 100)[:, None]
    loose[:, 4:6], loose[:, 6], loose[:, 9] = 0.01 * loose[:, 4:6], 0.1 * size, 0.003 * size
    precision = np.einsum("pib,pb,pjb->pij", design, weight, design)
    covariance = np.linalg.inv(precision + np.eye(design.shape[1]) / loose[:, None] ** 2)
    terms = np.einsum("pij,pjb,pb->pi", covariance, design, weight * counts)
    sd = np.sqrt(abs(np.einsum("pii->pi", covariance)))
    area = np.maximum(terms[:, 0], sd[:, 0])
    return terms[:, 0], sd[:, 0], terms[:, 3] / area, sd[:, 3] / area
