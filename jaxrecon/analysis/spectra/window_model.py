"""The collapsed sampler's model of one window, and its chains' starts, from a rough fit."""

# The window is filled with NumPy arrays, which then go to the device together.
# pyright: reportArgumentType=false

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from jaxrecon.analysis.spectra import line_search
from jaxrecon.analysis.spectra.layout import WINDOW_BINS, Layout, Span
from jaxrecon.analysis.spectra.rough_fit import (
    KIND_MEANS,
    KIND_SDS,
    KIND_SHARES,
    MASSES,
    REACH,
    WIDTH,
    Fit,
)
from jaxrecon.spectrum.collapsed import AtomPrior, Background, Widths, Window
from jaxrecon.spectrum.collapsed.births import birth_tables
from jaxrecon.spectrum.collapsed.sweep import usual_repeats
from jaxrecon.spectrum.response import FWHM_PER_SIGMA, Response
from jaxrecon.spectrum.tree import child_sums

NUM_CELLS, NUM_SLOTS, _GRID = 64, 64, 512
FLOOR = 0.6  # The least atom, in sds of the background under it.
_LEAST_TAIL = 0.004


@dataclass(frozen=True)
class Prepared:
    """Positions in `window` count from the window's start, which keeps float32 precise."""

    span: Span
    fit: Fit
    window: Window
    noise: np.ndarray  # The sd of a faint line's area in each bin.

    def for_first_run(self) -> Window:
        """Without the trades with the tree, which pay only where the first run is not enough."""
        return self.window._replace(repeats=usual_repeats(len(self.fit.kinds), loose_tree=False))

    def starts(self, num_chains: int, rng: np.random.Generator) -> list[tuple[np.ndarray, ...]]:
        """Chains start apart: each from a wide draw around the fit, without some of its lines."""
        fit, origin = self.fit, self.fit.stretch.edges[0]
        area, position, _ = fit.atoms
        floor = np.interp(position, fit.stretch.centres, self.noise) * FLOOR
        doubt = np.sqrt(np.diag(fit.covariance)[fit.rows(0)]) / area
        atoms = np.zeros((num_chains, 3, NUM_SLOTS)) + np.array([[1], [1], [0]])
        counts = np.zeros(num_chains, int)
        for chain in range(num_chains):
            keep = (area > 5 * floor) & ((area > 12 * floor) | (rng.random(len(area)) < 0.5))
            drawn = fit.atoms.copy()
            drawn[0] *= fit.shapes_in_reach.sum(1) * np.exp(
                np.minimum(doubt, 0.2) * rng.normal(size=len(area))
            )
            drawn[1] = np.clip(position - origin, 0.01, self.window.length - 0.01)
            counts[chain] = keep.sum()
            atoms[chain, :, : keep.sum()] = drawn[:, keep]
        eta = np.append(np.full(3, fit.shape[WIDTH]), np.log(fit.shape[MASSES] + _LEAST_TAIL))
        trees = rng.normal(size=(num_chains, NUM_CELLS)) @ self.window.background.proposal_scale.T
        return list(zip(atoms, counts, [eta] * num_chains, trees, strict=True))


def prepare(layout: Layout, span: Span) -> Prepared:
    resolution, stretch = layout.resolution, layout.stretch(span.starts)
    width_sd = resolution.width_sd(span.starts[[0, len(span.starts) // 2, -1]])
    shape = resolution.shape(span.starts.mean())
    fit = line_search.seeded(Fit.empty(stretch, shape), resolution.shape_error)
    fit = line_search.search(fit, resolution.shape_error)

    edges = stretch.edges - stretch.edges[0]
    grid = (np.arange(_GRID) + 0.5) * edges[-1] / _GRID
    bin_at = np.searchsorted(edges, grid) - 1
    excess, sd = line_search.matched_filter(fit, refit=False)
    noise = np.maximum(sd, 1)
    eta, eta_precision, eta_step, eta_drag = _eta_model(fit, width_sd)
    padding = (0, WINDOW_BINS - len(stretch.counts))
    background = _background(fit, padding)
    shapes = np.pad(fit.shapes, ((0, 0), padding))
    shared = ((shapes @ background.coupling) ** 2).sum(1)
    loose_tree = bool((shared > 0.4 * shapes**2 @ background.bin_precision).any())
    theta = stretch.counts.sum() + 100
    alpha = (1 + len(fit.kinds)) / 5  # Most visible lines lie within five e-folds of area.
    window = Window(
        np.pad(edges, padding, mode="edge"),
        np.pad(stretch.counts, padding),
        np.pad(fit.weight, padding),
        Response(eta, edges[[0, -1]], np.array(REACH), np.asarray(fit.tails.length)),
        eta_precision,
        eta_step,
        eta_drag,
        AtomPrior(
            np.array(alpha),
            np.array(theta),
            FLOOR * noise[bin_at],
            Widths(KIND_SHARES, KIND_MEANS, KIND_SDS),
        ),
        background,
        bin_at,
        *birth_tables(_birth_odds(fit, excess / sd, noise, grid)),
        Widths(np.array([0.88, 0.1, 0.02]), KIND_MEANS, KIND_SDS),
        usual_repeats(len(fit.kinds), loose_tree),
    )
    return Prepared(span, fit, window, noise)


def _birth_odds(fit: Fit, score: np.ndarray, noise: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Propose births where a line is in doubt: at residual bumps, and at the fit's faint lines."""
    centres = fit.stretch.centres
    faint = np.abs(centres - fit.atoms[1][:, None]) < 1
    faint &= fit.atoms[0][:, None] < 8 * noise
    odds = np.exp(0.5 * np.clip(np.maximum(score, 3 * faint.any(0)), 0, 3) ** 2)
    return np.interp(grid, centres - fit.stretch.edges[0], odds)


def _eta_model(
    fit: Fit, width_sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The prior's mean and precision, and the random walk's step and drag."""
    mean, sd = fit.shape_prior
    masses = (mean + fit.shape)[MASSES] / 2 + _LEAST_TAIL
    sds = np.append(width_sd, np.minimum(np.log1p(sd[MASSES] / masses), 1.2))
    # A window that covers much of the spectrum has widths that err less alike.
    extent = np.ptp(fit.stretch.edges) / (fit.stretch.origin[-1] + 1)
    correlation = np.eye(5)
    correlation[:3, :3] = np.exp(-0.4 * min(extent, 2)) ** np.abs(
        np.arange(3) - np.arange(3)[:, None]
    )
    precision = np.linalg.inv(correlation * np.outer(sds, sds) + 1e-5 * np.eye(5))

    t = np.interp(fit.atoms[1], fit.stretch.edges[[0, -1]], [-1, 1])
    by_width = np.array([t * (t - 1) / 2, 1 - t**2, t * (t + 1) / 2]) @ fit.slopes[fit.rows(2)]
    weight = fit.weight / fit.expected
    by_mass = fit.slopes[fit.shape_rows][MASSES]
    followers = np.array([fit.atoms[0] @ fit.slopes[fit.rows(0)], fit.slopes[fit.rows(1)].sum(0)])
    drag = -np.linalg.solve(
        (followers * weight) @ followers.T + np.eye(2), (followers * weight) @ by_mass.T
    )
    by_log_mass = (by_mass + drag.T @ followers) * (fit.shape[MASSES] + masses)[:, None] / 2
    slopes = np.vstack([by_width, by_log_mass])
    step = 0.9 * np.linalg.cholesky(np.linalg.inv((slopes * weight) @ slopes.T + precision))
    mean = np.append(np.zeros(3), np.log(masses) - sds[3:] ** 2 / 2)  # So `masses` is their mean.
    return mean, precision, step, np.pad(drag, ((0, 0), (3, 0)))


def _background(fit: Fit, padding: tuple[int, int]) -> Background:
    """A tree centred on the fit's background, and looser wherever that is less well known."""
    stretch = fit.stretch
    cell_edges = np.linspace(stretch.edges[0], stretch.edges[-1], NUM_CELLS + 1)
    membership = np.diff(ndtr(cell_edges[:, None] - stretch.centres), axis=0) + 1e-12
    membership /= membership.sum(0)
    centre = membership @ fit.background
    blur = membership * fit.background / centre[:, None]

    children = child_sums(centre)
    left = children[:, 0] / children.sum(1)
    by_spline = child_sums(membership @ fit.slopes[: len(fit.spline)].T) / children[..., None]
    by_spline = by_spline[:, 0] - by_spline[:, 1]
    spline_covariance = fit.covariance[: len(fit.spline), : len(fit.spline)]
    fit_variance = ((by_spline @ spline_covariance) * by_spline).sum(1)
    below = child_sums(np.eye(NUM_CELLS))
    fwhms = below.sum((1, 2)) * (cell_edges[1] - cell_edges[0]) / FWHM_PER_SIGMA
    # The paper's a_m = 6^m, for a region of 200 FWHM.
    variance = np.minimum(2 * fit_variance + 2 / (6 * (200 / fwhms) ** np.log2(6)), 1)

    by_split = below[:, 0] * (1 - left[:, None]) - below[:, 1] * left[:, None]
    slopes = (np.vstack([np.ones(NUM_CELLS), by_split]) * centre) @ blur
    information = (slopes * fit.weight / fit.expected) @ slopes.T + np.diag(
        np.append(1, 1 / variance)
    )
    scale = np.linalg.inv(np.linalg.cholesky(information)).T
    concentration, precision = 1 / (2 * variance * left * (1 - left)), fit.weight / fit.expected
    coupling = (slopes * precision).T @ scale
    return Background(
        centre,
        concentration,
        np.array(1.0),
        np.pad(blur, ((0, 0), padding)),
        scale,
        np.pad(precision, padding),
        np.pad(coupling, (padding, (0, 0))),
    )
