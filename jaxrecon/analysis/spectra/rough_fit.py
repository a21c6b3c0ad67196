"""A penalised fit of a few lines on a smooth background, which prepares the sampler's model.

Positions are in units of the expected sigma.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.linalg import get_lapack_funcs
from scipy.ndimage import grey_opening, uniform_filter1d
from scipy.special import kl_div, ndtr

from jaxrecon.spectrum.collapsed.model import ORDINARY
from jaxrecon.spectrum.response import Profile, Tails

REACH = 8.0
# The broadening of ordinary, broad and narrow lines.
KIND_SHARES, KIND_MEANS, KIND_SDS = np.array(
    [[0.9895, 0.01, 5e-4], [0, 0.4, -0.6], [0.015, 0.2, 0.25]]
)
KNOT_BINS = 4
# The lines' common shape: ln sigma; the tails' masses and ln lengths; and the heights, per area, of
# what a line adds to the background: a step below, a shelf above, and a long slope on either side.
WIDTH, MASSES, LENGTHS, STEPS = 0, slice(1, 3), slice(3, 5), slice(5, 9)
_SLOPE_LENGTH = 6.0
_SHAPE_BOUNDS = np.array([[-1.5, 0, 0, -0.5, -0.5, *[0] * 4], [1, 3, 3, 1.2, 1.2, *[0.03] * 4]])
# Called thousands of times on small matrices, where SciPy's checks cost more than the work.
_invert_triangle, _solve_positive = cast(
    list[Any], get_lapack_funcs(("trtri", "posv"), dtype=float)
)


class Gaussian(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray


@dataclass(frozen=True)
class Stretch:
    """Neighbouring bins. `origin` is each bin's distance from zero energy, in its local sigma."""

    edges: np.ndarray
    counts: np.ndarray
    channels: np.ndarray
    origin: np.ndarray

    @cached_property
    def centres(self) -> np.ndarray:
        return (self.edges[1:] + self.edges[:-1]) / 2

    @cached_property
    def skew(self) -> np.ndarray:
        """How much sigma changes across a sigma. Measuring in sigmas distorts a line so much."""
        return abs(np.gradient(np.log(self.channels / np.diff(self.edges)), self.centres))

    @cached_property
    def knots(self) -> np.ndarray:
        pieces = max(len(self.counts) // KNOT_BINS, 1)
        return self.edges[0] + np.ptp(self.edges) / pieces * np.arange(-3, pieces + 4)

    @cached_property
    def basis(self) -> np.ndarray:
        """Cubic B-splines. With even knots they need no scipy.interpolate, a slow import."""
        distance = abs(self.centres[:, None] - self.knots[2:-2]) / (self.knots[1] - self.knots[0])
        outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
        return (outer * outer**2 - 4 * inner * inner**2) / 6

    @cached_property
    def bends(self) -> np.ndarray:
        return np.diff(np.eye(self.basis.shape[1]), 2, axis=0)

    @cached_property
    def usual_roughness(self) -> np.ndarray:
        """The sd of the log spline's second differences. Its features scale with energy."""
        spacing = self.knots[1] - self.knots[0]
        return 3 * (spacing / (np.interp(self.knots[3:-3], self.centres, self.origin) + 10)) ** 1.5


@dataclass(frozen=True)
class Fit:
    stretch: Stretch
    shape_prior: Gaussian
    roughness: np.ndarray
    weight: np.ndarray
    spline: np.ndarray
    shape: np.ndarray
    atoms: np.ndarray  # Rows of area, position and broadening.
    kinds: np.ndarray
    edge_factor: np.ndarray | float = 1.0  # Compton edges, too sharp for the spline.

    @staticmethod
    def empty(stretch: Stretch, shape_prior: Gaussian) -> "Fit":
        """No lines, and a background that passes under them."""
        rate = uniform_filter1d(stretch.counts / stretch.channels, 3, mode="nearest").clip(0)
        floor = grey_opening(rate, 19, mode="nearest")
        floor = np.minimum(floor + np.sqrt(floor / stretch.channels), rate)
        floor = uniform_filter1d(floor, 5, mode="nearest") + 0.1 * min(rate.mean() + 1e-3, 1)
        spline = np.interp(stretch.knots[2:-2], stretch.centres, np.log(floor))
        return Fit(
            stretch,
            shape_prior,
            stretch.usual_roughness,
            np.ones_like(rate),
            spline,
            shape_prior.mean,
            np.zeros((3, 0)),
            np.zeros(0, int),
        )

    @property
    def tails(self) -> Tails:
        return tails_of(self.shape)

    @cached_property
    def sigmas(self) -> np.ndarray:
        return np.exp(self.shape[WIDTH] + self.atoms[2])

    @cached_property
    def _lines(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, Profile]:
        offsets = np.clip(
            (self.stretch.edges - self.atoms[1][:, None]) / self.sigmas[:, None], -25, 25
        )
        profile = Profile.at(offsets, self.tails.length)
        return offsets, *profile.mixed(self.tails), profile

    @cached_property
    def shapes(self) -> np.ndarray:
        return np.maximum(np.diff(self._lines[1]), 0)

    @cached_property
    def steps(self) -> np.ndarray:
        offsets = (self.atoms[1][:, None] - self.stretch.centres) / self.sigmas[:, None]
        sides = np.array([offsets, -offsets])
        steps = ndtr(sides) * np.diff(self.stretch.edges)
        return np.concatenate([steps, steps * np.exp(-np.maximum(sides, -6) / _SLOPE_LENGTH)])

    @cached_property
    def _shelves(self) -> np.ndarray:
        return (self.steps.T @ self.shape[STEPS]).T

    @cached_property
    def smooth(self) -> np.ndarray:
        log_rate = np.clip(self.stretch.basis @ self.spline, -12, 30)
        return self.stretch.channels * self.edge_factor * np.exp(log_rate)

    @cached_property
    def background(self) -> np.ndarray:
        """With the lines' steps, and the part of their tails that is beyond the sampler's reach."""
        beyond = self.shapes - self.shapes_in_reach
        return self.smooth + self.atoms[0] @ (beyond + self._shelves)

    @cached_property
    def shapes_in_reach(self) -> np.ndarray:
        edges = self.stretch.edges
        return (
            self.shapes
            * np.diff(np.clip(edges - self.atoms[1][:, None], -REACH, REACH))
            / np.diff(edges)
        )

    @cached_property
    def expected(self) -> np.ndarray:
        return self.smooth + self.atoms[0] @ (self.shapes + self._shelves)

    @cached_property
    def _prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The precision of the shape and of the atoms' rows, and their distance from the mean."""
        count = len(self.kinds)
        precision = [self.shape_prior.sd**-2, np.zeros(2 * count)]
        precision.append(KIND_SDS[self.kinds] ** -2)
        distance = [self.shape - self.shape_prior.mean, np.zeros(2 * count)]
        distance.append(self.atoms[2] - KIND_MEANS[self.kinds])
        return np.concatenate(precision), np.concatenate(distance)

    @cached_property
    def cost(self) -> float:
        """-2 ln of the posterior density."""
        precision, distance = self._prior
        bends = self.stretch.bends @ self.spline / self.roughness
        deviance = 2 * self.weight @ kl_div(self.stretch.counts, self.expected)
        return float(deviance + bends @ bends + precision @ distance**2)

    @cached_property
    def slopes(self) -> np.ndarray:
        """Of the expected counts: a row for each of the spline, the shape and the atoms' rows."""
        area, (offsets, below, density, profile), tails = self.atoms[0], self._lines, self.tails
        masses, lengths = np.asarray(tails.mass), np.asarray(tails.length)
        by_mass, by_length, total = [], [], 1 + masses.sum()
        for sign, mass, length, excess in zip(
            (1, -1), masses, lengths, profile.excess, strict=True
        ):
            by_mass.append(area @ (profile.core + sign * excess - below) / total)
            by_rate = (sign * offsets + 1 / length) * excess - profile.bell
            by_length.append(-sign * mass / (total * length) * (area @ by_rate))
        widen = -area[:, None] * np.diff(offsets * density)
        return np.vstack(
            [
                self.stretch.basis.T * self.smooth,
                widen.sum(0),
                np.diff(by_mass + by_length),
                area @ self.steps,
                self.shapes + self._shelves,
                -(area / self.sigmas)[:, None] * np.diff(density),
                widen,
            ]
        )

    @cached_property
    def _system(self) -> tuple[np.ndarray, np.ndarray]:
        """The Fisher information and the gradient, with the priors."""
        weighted = self.slopes * (self.weight / self.expected)
        information = weighted @ self.slopes.T
        gradient = weighted @ (self.stretch.counts - self.expected)
        size, (precision, distance) = len(self.spline), self._prior
        bends = self.stretch.bends / self.roughness[:, None]
        information[:size, :size] += bends.T @ bends
        gradient[:size] -= bends.T @ (bends @ self.spline)
        gradient[size:] -= precision * distance
        # What the data leave open stays near: a log background, or a faint line's place.
        loose = np.concatenate([np.full(size, 1e-3), precision])
        loose[self.rows(0)], loose[self.rows(1)] = (self.atoms[0] + 10) ** -2 / 4, 0.5
        diagonal = np.einsum("ii->i", information)
        diagonal += loose + 1e-11 * diagonal
        return information, gradient

    @cached_property
    def covariance(self) -> np.ndarray:
        inverse_root = _invert_triangle(np.linalg.cholesky(self._system[0]), lower=True)[0]
        return inverse_root.T @ inverse_root

    @property
    def shape_rows(self) -> slice:
        return slice(len(self.spline), len(self.spline) + len(self.shape))

    def rows(self, row: int) -> slice:
        """Where a row of the atoms lies among all parameters."""
        start = self.shape_rows.stop + row * len(self.kinds)
        return slice(start, start + len(self.kinds))

    def with_atoms(
        self, keep: np.ndarray, *new: tuple[float, float], kind: int = ORDINARY
    ) -> "Fit":
        """Only the atoms in `keep`, and new ones of the given area and position."""
        added = np.array([(*atom, KIND_MEANS[kind] / 2) for atom in new]).reshape(-1, 3).T
        return replace(
            self,
            atoms=np.hstack([self.atoms[:, keep], added]),
            kinds=np.append(self.kinds[keep], np.full(len(new), kind)),
        )

    def improved(self, max_steps: int = 8, tolerance: float = 0.5) -> "Fit":
        """Fisher scoring, until the cost would fall by less than `tolerance`."""
        fit = self
        for _ in range(max_steps):
            step = fit._scoring_step()
            if step @ fit._system[1] < tolerance:
                break
            trials = map(fit._moved, fit._ever_shorter(step))
            better = next((trial for trial in trials if trial.cost < fit.cost), fit)
            fit, fall = better, fit.cost - better.cost
            if fall < 0.2 * tolerance:
                break
        return fit

    def _ever_shorter(self, step: np.ndarray) -> Iterator[np.ndarray]:
        """Damping also turns a step towards the gradient, which gets it off a bound."""
        yield from (step, 0.4 * step)
        yield from (self._scoring_step(damping) for damping in (1e-3, 0.03, 1, 30))

    def _scoring_step(self, damping: float = 0.0) -> np.ndarray:
        information, gradient = self._system
        pressed = np.where(gradient[self.shape_rows] < 0, *_SHAPE_BOUNDS) == self.shape
        stiffness = damping * np.diag(information)
        stiffness[self.shape_rows] += 1e20 * pressed
        return _solve_positive(information + np.diag(stiffness), gradient)[1]

    def _moved(self, step: np.ndarray) -> "Fit":
        area, position, broadening = self.atoms
        by_area, by_position, by_width = step[self.shape_rows.stop :].reshape(3, -1)
        atoms = [
            np.maximum(area + by_area, 0.1 * area),
            np.clip(position + np.clip(by_position, -1, 1), *self.stretch.edges[[0, -1]]),
            np.clip(broadening + by_width, -1.5, 1.1),
        ]
        return replace(
            self,
            spline=self.spline + np.clip(step[: len(self.spline)], -3, 3),
            shape=np.clip(self.shape + step[self.shape_rows], *_SHAPE_BOUNDS),
            atoms=np.array(atoms),
        )


def tails_of(shape: np.ndarray) -> Tails:
    return Tails(shape[MASSES], np.exp(shape[LENGTHS]))
