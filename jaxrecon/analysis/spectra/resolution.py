"""The detector's resolution and line shape, learned from a spectrum's clearest lines.

Positions are in channels, with channel i's centre at i.
"""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter

from jaxrecon.analysis.spectra import line_search, misfit
from jaxrecon.analysis.spectra.rough_fit import MASSES, STEPS, WIDTH, Fit, Gaussian, Stretch

_NUM_LINES = 20
_FIRST_SHAPE = Gaussian(
    np.array([0, 0.01, 0.005, 0.4, 0.4, 3e-4, 0, 0, 0]),
    np.array([0.5, 0.08, 0.05, 0.35, 0.35, 2e-3, 3e-4, 1e-3, 3e-4]),
)
_FIRST_ERROR = 0.015
_STEP_SDS = np.array([3e-4, 3e-4, 1e-3, 3e-4])
_CURVE_ERROR = 0.025


@dataclass(frozen=True)
class Resolution:
    """`log_sigma` is tabulated at `channels`, and `shapes` at every eighth of them."""

    channels: np.ndarray
    log_sigma: Gaussian
    shapes: np.ndarray
    shape_error: float
    num_lines: int

    def sigma(self, channel: np.ndarray) -> np.ndarray:
        return np.sqrt(np.interp(channel, self.channels, np.exp(2 * self.log_sigma.mean)))

    def width_sd(self, channel: Any) -> Any:
        """Of ln sigma."""
        return np.interp(channel, self.channels, self.log_sigma.sd)

    def shape(self, channel: float) -> Gaussian:
        """The prior of a rough fit there."""
        mean = np.array(
            [np.interp(channel, self.channels[::8], column) for column in self.shapes.T]
        )
        return _shape_prior(mean, self.width_sd(channel), 0.35)


class Bump(NamedTuple):
    channel: float
    sigma: float
    score: float


class Line(NamedTuple):
    bump: Bump
    fit: Fit

    @property
    def log_sigma(self) -> float:
        return np.log(self.bump.sigma) + self.fit.shape[WIDTH]

    @property
    def shape_sd(self) -> np.ndarray:
        return np.sqrt(np.diag(self.fit.covariance)[self.fit.shape_rows])


def learn_resolution(counts: np.ndarray, zero: float) -> Resolution:
    """`zero` is the channel of zero energy."""
    bumps = _strongest_throughout(find_bumps(counts), len(counts))
    lines = [line for bump in bumps if (line := _fit_line(counts, zero, bump))]
    # First with loose tails, which can hide a doublet, and then with those that the lines share.
    lines = [_single_or_doublet(line, _FIRST_SHAPE) for line in lines]
    common = _common_shape(list(compress(lines, _fit_curve(lines, zero, len(counts))[2])))
    shape = _shape_prior(common, _FIRST_SHAPE.sd[WIDTH], 1.5)
    lines = [_single_or_doublet(line, shape) for line in lines]
    channels, log_sigma, agree = _fit_curve(lines, zero, len(counts))
    good = list(compress(lines, agree))
    common = _common_shape(good)
    shapes = np.array(
        [_shape_near(channel, good, common, len(counts)) for channel in channels[::8]]
    )
    return Resolution(
        channels, log_sigma, shapes, misfit.shape_error([line.fit for line in good]), len(good)
    )


def find_bumps(counts: np.ndarray) -> list[Bump]:
    """Maxima over place and scale of the smoothed counts' curvature, the finest where they nest."""
    scales = 0.9 * 1.25 ** np.arange(int(np.log(max(len(counts) / 5, 2)) / np.log(1.25)))
    height, score = np.zeros((2, len(scales), len(counts)))
    for row, scale in enumerate(scales):
        half = int(4 * scale) + 1
        offset = np.arange(-half, half + 1) / scale
        bell = np.exp(-0.5 * offset**2)
        hat = bell * (bell @ offset**2 / bell.sum() - offset**2) / scale
        padded = np.pad(counts, half, mode="edge")
        # Not with scipy.signal, whose import takes longer than learning the resolution.
        size = fft.next_fast_len(len(padded), real=True)
        product = np.fft.rfft(padded, size) * np.fft.rfft([hat, hat**2, bell / bell.sum()], size)
        height[row], variance, level = np.fft.irfft(product, size)[:, 2 * half : len(padded)]
        score[row] = height[row] / np.sqrt(abs(variance) + 1 / scale**2 + (0.002 * level) ** 2)
    rows, places = np.nonzero((height == maximum_filter(height, 3)) & (score > 4.3))
    bumps: list[Bump] = []
    for row, place in zip(rows, places, strict=True):
        bump = Bump(float(place), scales[row] / 2**0.5, score[row, place])
        inner = [other for other in bumps if abs(other.channel - place) < 2 * bump.sigma]
        clear_of_ends = 2 * bump.sigma < place < len(counts) - 1 - 2 * bump.sigma
        if clear_of_ends and row < len(scales) - 1 and all(o.score < bump.score / 4 for o in inner):
            bumps.append(bump)
    return bumps


def _strongest_throughout(bumps: list[Bump], size: int) -> list[Bump]:
    """The best of each eighth of the spectrum, and then the best of all."""
    ranked = sorted(bumps, key=lambda bump: -bump.score)
    leaders = {int(8 * bump.channel / size): bump for bump in reversed(ranked)}
    return list(dict.fromkeys([*leaders.values(), *ranked]))[:_NUM_LINES]


def _fit_line(counts: np.ndarray, zero: float, bump: Bump) -> Line | None:
    """With whatever lies beside it."""
    factor = max(int(bump.sigma / 1.3), 1)
    half = int(max(11 * bump.sigma / factor, 12))
    starts = int(bump.channel) + factor * np.arange(-half, half + 2)
    starts = starts[(starts >= 0) & (starts <= len(counts))]
    if len(starts) < 10:
        return None
    stretch = Stretch(
        (starts - 0.5 - bump.channel) / bump.sigma,
        np.add.reduceat(counts[: starts[-1]], starts[:-1]),
        np.diff(starts),
        np.maximum(starts[1:] - zero, 0) / bump.sigma,
    )
    fit = line_search.seeded(Fit.empty(stretch, _FIRST_SHAPE), _FIRST_ERROR)
    if not (abs(fit.atoms[1]) < 1.5).any():
        area = max(bump.score * np.sqrt(fit.background.mean() * 4), 3)
        fit = fit.with_atoms(np.arange(len(fit.kinds)), (area, 0.0))
    fit = line_search.search(fit, _FIRST_ERROR, 2, widths_known=False)
    return Line(bump, fit) if (abs(fit.atoms[1]) < 1.5).any() else None


def _single_or_doublet(line: Line, shape: Gaussian) -> Line:
    fit = line_search.without_weak_lines(replace(line.fit, shape_prior=shape).improved())
    central = np.flatnonzero(abs(fit.atoms[1]) < 1.5)
    if central.size == 1 and line.bump.score > 15:
        narrower = replace(fit, shape=np.append(fit.shape[WIDTH] - 0.25, shape.mean[1:]))
        doublet = line_search.split(narrower, central.item(), 1.25 * fit.sigmas.item(central[0]))
        fit = min(fit, doublet.improved(15), key=line_search.penalised_cost)
    return Line(line.bump, fit)


def _fit_curve(
    lines: list[Line], zero: float, size: int
) -> tuple[np.ndarray, Gaussian, np.ndarray]:
    """sigma^2 = a + b x + c x^2, on a grid of its three terms. Also which lines agree with it.

    Blends and edges make a line too wide far more often than anything makes it too narrow.
    """
    channels = np.linspace(-0.5, size - 0.5, 65)
    if not lines:
        return channels, Gaussian(np.full(65, np.log(1.5)), np.full(65, 0.2)), np.zeros(0, bool)
    place, seen, error, score = np.transpose(
        [
            (line.bump.channel, line.log_sigma, line.shape_sd[WIDTH], line.bump.score)
            for line in lines
        ]
    )
    error = np.hypot(error, _CURVE_ERROR)
    pivot = max(np.average(place, weights=1 / error) - zero, 1)

    def log_form(channel: np.ndarray) -> np.ndarray:
        x = np.maximum(channel - zero, 0) / pivot
        return 0.5 * np.log(
            np.outer(noise, x**0) + np.outer(1 - noise - drift, x) + np.outer(drift, x**2)
        )

    shares = np.geomspace(0.003, 0.98, 30), np.linspace(0, 0.9, 16) ** 2
    shares = np.append(shares[0][:19], np.linspace(0.14, 0.98, 22)), shares[1]
    noise, drift = (share.ravel() for share in np.meshgrid(*shares))
    spacing = np.gradient(shares[0])[np.searchsorted(shares[0], noise)] / np.sqrt(
        noise * (1 - noise)
    )
    noise, drift, spacing = (values[noise + drift <= 1] for values in (noise, drift, spacing))
    implied = seen - log_form(place)
    # Each form is tried at the level of each line, and then settles among the lines near it.
    level = implied
    for _ in range(3):
        residual = (implied[:, None] - level[..., None]) / error
        pull = np.exp(-0.125 * residual**2) / error**2 + 1e-12
        level = (pull * implied[:, None]).sum(-1) / pull.sum(-1)
    residual = (implied[:, None] - level[..., None]) / error
    trust = np.minimum(score / 12, 1)
    outlier = np.where(residual > 0, 2 + 3 * trust, 2 + 8 * trust**2)
    log_odds = np.logaddexp(-0.5 * residual**2, -outlier).sum(-1)
    # Electronic noise is most often about a channel wide, whatever the detector.
    log_odds -= np.log1p((level + 0.5 * np.log(noise)[:, None] - 0.3) ** 2)
    log_odds += (np.log(spacing) - 3 * drift)[:, None]
    form, start = np.unravel_index(log_odds.argmax(), log_odds.shape)
    agree = abs(residual[form, start]) < 3
    weight = np.exp(log_odds - log_odds.max()) * (abs(level - level[form, start]) < 0.3)
    curves = log_form(channels)[:, None] + level[..., None]
    mean = np.tensordot(weight, curves, 2) / weight.sum()
    variance = np.tensordot(weight, (curves - mean) ** 2, 2) / weight.sum()
    variance += 1 / max((error[agree] ** -2).sum(), 25) + _CURVE_ERROR**2
    return channels, Gaussian(mean, np.sqrt(variance)), agree


def _common_shape(lines: list[Line]) -> np.ndarray:
    """The median of the lines' shapes, each counting by what it adds to the prior."""
    first = _FIRST_SHAPE
    values = np.array([first.mean, *(line.fit.shape for line in lines)])
    learned = [line.shape_sd**-2 - line.fit.shape_prior.sd**-2 for line in lines]
    weights = np.sqrt(np.maximum(np.array([0.3 * first.sd**-2, *learned]), 0))
    return np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")


def _shape_near(channel: float, lines: list[Line], common: np.ndarray, size: int) -> np.ndarray:
    """Tails grow with energy, and steps shrink, so the nearest clear lines count most."""
    total, weights = 0.1 * common, np.full(len(common), 0.1)
    for line in lines:
        clarity = np.maximum(1 - (line.shape_sd / line.fit.shape_prior.sd) ** 2, 0) ** 2
        weight = clarity * np.exp(-0.5 * (8 * (line.bump.channel - channel) / size) ** 2)
        total, weights = total + weight * line.fit.shape, weights + weight
    return total / weights


def _shape_prior(mean: np.ndarray, width_sd: float, tail_spread: float) -> Gaussian:
    sd = [width_sd, *(0.015 + tail_spread * mean[MASSES]), 0.25, 0.25, *(_STEP_SDS + mean[STEPS])]
    return Gaussian(np.append(0, mean[1:]), np.array(sd))
