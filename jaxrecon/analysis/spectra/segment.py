"""Posterior draws over a stretch of the spectrum, from either sampler."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import kl_div

from jaxrecon.analysis.spectra.rough_fit import REACH, Stretch
from jaxrecon.spectrum.response import Tails, standard_line


@dataclass(frozen=True)
class Segment:
    """Positions and sigmas are in a `Layout`'s units. It answers from `low` to `high`.

    Attributes
    ----------
    area, position, sigma
        Each (chain, draw, slot). An empty slot has no area.
    usual_sigma
        Of an ordinary line in each bin.
    background
        The counts over (draw, bin), for given draws of all chains.
    cells
        The deconvolved background's counts, (chain, draw, cell), in equal cells over the stretch.
    noise
        The sd of a faint line's area at each bin.
    rate, floor
        The prior's number of atoms per unit of position and of ln area, and its least area in sds.
    tail_masses
        The draws of which `tails` has the mean, (chain, draw, side).
    """

    low: float
    high: float
    stretch: Stretch
    weight: np.ndarray
    area: np.ndarray
    position: np.ndarray
    sigma: np.ndarray
    usual_sigma: np.ndarray
    tails: Tails | None
    background: Callable[[np.ndarray], np.ndarray]
    cells: np.ndarray
    noise: np.ndarray
    rate: float
    floor: float
    num_sweeps: int
    tail_masses: np.ndarray | None = None

    def shapes(self, edges: np.ndarray, position: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        """Each line's share between the edges on the last axis."""
        return _shares(edges, position, sigma, self.tails)

    @cached_property
    def gaussian_shares(self) -> np.ndarray:
        """`gaussian_share` in each (chain, draw)."""
        if self.tails is None or self.tail_masses is None:
            return np.ones(self.area.shape[:2])
        mass, share = np.asarray(self.tails.mass), gaussian_share(self.tails)
        moved = [gaussian_share(self.tails._replace(mass=mass + step)) for step in 0.01 * np.eye(2)]
        return share + (self.tail_masses - mass) @ (np.array(moved) - share) / 0.01

    def peak_counts(self, edges: np.ndarray, draws: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """(draw, bin), for the given draws of all chains, from the atoms in `keep`."""
        area, position, sigma = (
            flat(part)[draws] for part in (self.area, self.position, self.sigma)
        )
        near = (position > edges[0] - REACH) & (position < edges[-1] + REACH)
        draw, slot = np.nonzero(flat(keep)[draws] & (area > 0) & near)
        size, reach = len(edges) - 1, np.searchsorted(edges, edges + 2 * REACH)
        band = np.arange((reach - np.arange(len(edges))).max() + 2)
        first = np.maximum(np.searchsorted(edges, position[draw, slot] - REACH) - 1, 0)
        index = np.minimum(first[:, None] + band, size)
        counts = area[draw, slot, None] * self.shapes(
            edges[index], position[draw, slot], sigma[draw, slot]
        )
        target = draw[:, None] * (size + 1) + index[:, :-1]
        total = np.bincount(target.ravel(), counts.ravel(), len(draws) * (size + 1))
        return total.reshape(len(draws), -1)[:, :-1]

    def residuals(self) -> np.ndarray:
        """Each bin's signed deviance from the mean fit, tempered as the likelihood is."""
        peaks = self.peak_counts(self.stretch.edges, self.spread_draws(50), self.area > 0)
        expected = self.background(self.spread_draws(400)).mean(0) + peaks.mean(0)
        counts = self.stretch.counts
        return np.sign(counts - expected) * np.sqrt(2 * self.weight * abs(kl_div(counts, expected)))

    def spread_draws(self, most: int) -> np.ndarray:
        total = self.area.shape[0] * self.area.shape[1]
        return np.linspace(0, total - 1, min(most, total)).astype(int)


def flat(draws: np.ndarray) -> np.ndarray:
    """With all chains' draws on one axis."""
    return draws.reshape(-1, draws.shape[-1])


def gaussian_share(tails: Tails) -> float:
    """The area of the Gaussian that fits a line best, by least squares, over the line's own."""
    edges = np.linspace(-REACH, REACH, 65)
    line, offset = _shares(edges, np.zeros(()), np.ones(()), tails), (edges[1:] + edges[:-1]) / 2
    area, centre, sigma = 1.0, 0.0, 1.0
    for _ in range(6):
        bell, x = _shares(edges, np.array(centre), np.array(sigma), None), (offset - centre) / sigma
        slopes = np.transpose([bell, area * bell * x, area * bell * (x**2 - 1)])
        step = np.linalg.lstsq(slopes, line - area * bell)[0]
        area, centre, sigma = area + step[0], centre + sigma * step[1], sigma * np.exp(step[2])
    return float(area)


def whole_areas(
    area: np.ndarray, position: np.ndarray, sigma: np.ndarray, ends: np.ndarray, tails: Tails | None
) -> np.ndarray:
    """The samplers count only what falls inside their region."""
    cut = (area > 0) & ((position < ends[0] + REACH) | (position > ends[1] - REACH))
    whole = area.astype(float)
    whole[cut] /= _shares(ends, position[cut], sigma[cut], tails)[:, 0]
    return whole


def _shares(
    edges: np.ndarray, position: np.ndarray, sigma: np.ndarray, tails: Tails | None
) -> np.ndarray:
    """A line ends at its reach. What its tails hold further out counts as background."""
    offsets = np.clip(edges - position[..., None], -REACH, REACH) / sigma[..., None]
    total = np.diff(standard_line(np.multiply.outer(1 / sigma, [-REACH, REACH]), tails)[0])
    return np.maximum(np.diff(standard_line(offsets, tails)[0]), 0) / total
