"""The energy scale under which a spectrum's peaks are the table's lines."""

from collections.abc import Collection
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from jaxrecon.activity.identification import Identified, identify, prior_log_odds, usual_yields
from jaxrecon.activity.peaks import Peaks
from jaxrecon.activity.table import nuclides

# The sds of a correction's terms, as shares of the full scale: for a drift, and for a wrong scale.
_DRIFT, _WRONG = np.array([[3e-4, 7e-4, 3e-4, 1e-4], [5e-3, 5e-2, 2e-3, 5e-4]])
_MOST_GAIN, _MOST_OFFSET = 0.2, 0.025  # Of a stored scale's error; and of the full scale.
_MOST_DRIFT = 0.02  # Of the gain, where only one or two lines show it.
_FULL_SCALES = (60.0, 15_000.0)  # keV
_NUM_KEY_LINES, _NUM_TRIED = 6, 5
_CONVINCING, _AHEAD, _CERTAIN = 6.0, 4.0, 25.0  # Log odds: against none, the next, and any other.
_LINE_ERROR = 0.04  # Of a FWHM. Tails and unseen neighbours move a peak so much.


class Calibration(NamedTuple):
    scale: Polynomial  # From the old energies, or channels, to keV.
    log_odds: float
    identified: Identified
    sd: np.ndarray  # Of the scale, at each peak.
    num_lines: int
    scatter: float  # keV


def calibrate(
    peaks: Peaks, named: Collection[str] = (), *, stored: bool = True
) -> Calibration | None:
    """None unless one scale is far likelier than none, and than any other.

    Without a `stored` scale, `peaks` are in channels, and the `named` nuclides must anchor it.
    """
    if not peaks.energy.size:
        return None
    tried = [refined(peaks, Polynomial([0, 1]), named)] if stored else []
    if not any(
        one.log_odds > _CERTAIN and _named_share(peaks, one.identified) > 0.7 for one in tried
    ):
        guesses = _guesses(peaks, named, stored)
        tried += [refined(peaks, guess, named, stored=stored) for guess in guesses]
    if not tried:
        return None
    best = max(tried, key=lambda one: one.log_odds)
    rivals = [one.log_odds for one in tried if _differ(peaks, one.scale, best.scale, 2)]
    far = not stored or _differ(peaks, best.scale, Polynomial([0, 1]), 3)
    enough = best.num_lines >= 2 + far and (not far or _named_share(peaks, best.identified) > 0.5)
    ahead = best.log_odds > max([_CONVINCING, *(odds + _AHEAD for odds in rivals)])
    rising = (np.diff(best.scale(peaks.grid)) > 0).all()
    return best if enough and ahead and rising else None


def drifted(peaks: Peaks, suspected: Collection[str]) -> Calibration | None:
    """For too few lines to settle a scale: the least change of gain that names the strong peaks.

    The strongest is tried as a key line of each `suspected` or common natural nuclide.
    """
    if not peaks.energy.size:
        return None
    anchoring = [prior_log_odds(nuclide, suspected) > -1 for nuclide in nuclides().values()]
    strongest = peaks.energy[(peaks.area / peaks.noise_at(peaks.energy)).argmax()]
    changes = _key_lines()[0][anchoring, :2].ravel() / strongest - 1
    for change in [0, *sorted(changes[abs(changes) < _MOST_DRIFT], key=abs)]:
        scale = Polynomial([0, 1 + change])
        identified = identify(peaks.rescaled(scale), suspected if change else (), 0.25 * peaks.fwhm)
        if _named_share(peaks, identified) > 0.7:
            has_lines = any(one.peaks.size for one in identified.found)
            return _fit(peaks, scale, identified, _DRIFT) if has_lines else None
    return None


def refined(
    peaks: Peaks, guess: Polynomial, named: Collection[str] = (), *, stored: bool = True
) -> Calibration:
    """Identify the peaks loosely, fit the scale to their lines, and do both again."""
    moved = peaks.rescaled(guess)
    sd = 0.3 * moved.fwhm_at(moved.energy) + 2e-4 * moved.energy
    base = Polynomial([0, 1]) if stored else guess
    first = _renewed(peaks, base, guess, sd, named, stored)
    return _renewed(peaks, base, first.scale, first.sd, named, stored) if first.num_lines else first


def _renewed(
    peaks: Peaks,
    base: Polynomial,
    scale: Polynomial,
    sd: np.ndarray,
    named: Collection[str],
    stored: bool,
) -> Calibration:
    identified = identify(peaks.rescaled(scale), named, sd)
    if not any(one.peaks.size for one in identified.found):
        return Calibration(scale, -np.inf, identified, sd, 0, np.nan)
    fits = [_fit(peaks, base, identified, prior) for prior in [_WRONG, _DRIFT][: 1 + stored]]
    return max(fits, key=lambda one: one.log_odds)


def _fit(peaks: Peaks, base: Polynomial, identified: Identified, prior: np.ndarray) -> Calibration:
    """A cubic correction to `base`. Its log odds pay for the freedom that it has used."""
    lines = ((one.peaks, one.energies, one.energy_sds) for one in identified.found)
    rows, energy, sd = map(np.concatenate, zip(*lines, strict=True))
    moved = peaks.rescaled(base)
    full = moved.grid[-1]
    basis = np.vander(moved.energy / full, prior.size, increasing=True) * prior * full
    sd = np.sqrt(sd**2 + moved.energy_sd[rows] ** 2 + (_LINE_ERROR * moved.fwhm_at(energy)) ** 2)
    miss = energy - moved.energy[rows]

    def solve(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        precision = np.eye(prior.size) + (basis[rows].T * weight) @ basis[rows]
        terms = np.linalg.solve(precision, basis[rows].T @ (weight * miss))
        return terms, precision, miss - basis[rows] @ terms

    terms, precision, residual = solve(weight := sd**-2)
    for _ in range(7):  # As for Student's t, since a few peaks are blends or wrongly named.
        terms, precision, residual = solve(weight := 5 / (4 * sd**2 + residual**2))
    correction = Polynomial(terms * prior * full / full ** np.arange(prior.size))
    cost = terms @ terms + np.linalg.slogdet(precision)[1]
    cost += 5 * np.log1p((residual / sd) ** 2 / 4).sum()
    return Calibration(
        base + correction(base),
        identified.log_odds - cost / 2,
        identified,
        np.sqrt((basis * np.linalg.solve(precision, basis.T).T).sum(1)),
        rows.size,
        float(np.sqrt(np.average(residual**2, weights=weight))),
    )


@cache
def _key_lines() -> tuple[np.ndarray, np.ndarray]:
    """Each nuclide's plainest lines, and their yields against the first's, over (nuclide, line)."""
    energy, share = np.zeros((2, len(nuclides()), _NUM_KEY_LINES))
    for row, nuclide in enumerate(nuclides().values()):
        yields = usual_yields(lines := nuclide.lines.gammas)
        order = np.argsort(-yields)[:_NUM_KEY_LINES]
        energy[row, : order.size] = lines.energy[order]
        share[row, : order.size] = yields[order] / yields.max(initial=0)
    return energy * (share > 0.02), share * (share > 0.02)


def _guesses(peaks: Peaks, named: Collection[str], stored: bool) -> list[Polynomial]:
    """Of the straight lines through two strong peaks and two key lines, those that match most."""
    energy, share = _key_lines()
    prior = np.array([prior_log_odds(nuclide, named) for nuclide in nuclides().values()])
    depth = np.select([prior > 0, prior > -3], [_NUM_KEY_LINES, 4 * stored], stored)
    anchors = np.unique(energy[(np.arange(_NUM_KEY_LINES) < depth[:, None]) & (share > 0)])
    top, lines = peaks.grid[-1], []
    for low, high in combinations(_strongest_throughout(peaks), 2):
        if high - low > 0.1 * high:
            gain = (anchors - anchors[:, None]) / (high - low)
            offset = anchors[:, None] - gain * low
            full = offset + gain * top
            usual = (
                abs(gain - 1) < _MOST_GAIN
                if stored
                else (full > _FULL_SCALES[0]) & (full < _FULL_SCALES[1])
            )
            usual &= abs(offset) < _MOST_OFFSET * full * (1 if stored else 2)
            lines.append(np.array([offset[usual], gain[usual]]))
    offset, gain = np.concatenate([np.zeros((2, 0)), *lines], 1)

    # What a line gains by falling at each place of the old scale, to half a channel or better.
    places = np.linspace(peaks.grid[0], top, 2**14)
    tolerance = 0.5 * peaks.fwhm_at(places) + 3e-4 * places
    hit = abs(peaks.energy[peaks.nearest(places)] - places) < tolerance
    reward = np.concatenate([[0], np.where(hit, -np.log(hit.mean() + 1e-3), -1), [0]]).astype("f4")
    used = (prior > 0) | stored
    scores = []
    for part in np.array_split(np.arange(gain.size), 1 + gain.size // 1000):
        place = (energy[used] - offset[part, None, None]) / gain[part, None, None]
        index = (place - places[0]) / (places[1] - places[0]) + 1.5
        gains = reward[index.clip(0, places.size + 1).astype(np.int32)]
        own = (gains * np.where(gains > 0, share[used] > 0, 2 * share[used])).sum(2) + prior[used]
        scores.append((np.maximum(own - 2, 0) * (gains[..., 0] >= 0)).sum(1))
    scores, guesses = np.concatenate(scores), []
    for index in np.argsort(-scores)[:200]:
        guess = Polynomial([offset[index], gain[index]])
        if len(guesses) < _NUM_TRIED and scores[index] > 0.5 * scores.max():
            guesses += [guess] * all(_differ(peaks, guess, other, 1) for other in guesses)
    return guesses


def _strongest_throughout(peaks: Peaks) -> np.ndarray:
    ranked = np.argsort(-peaks.area / peaks.noise_at(peaks.energy))
    part = (5 * peaks.energy[ranked] / peaks.grid[-1]).astype(int)
    leaders = ranked[np.unique(part, return_index=True)[1]]
    return peaks.energy[np.union1d(leaders, ranked[:6])]


def _differ(peaks: Peaks, scale: Polynomial, other: Polynomial, fwhms: float) -> bool:
    width = peaks.fwhm_at(peaks.energy) * abs(scale.deriv()(peaks.energy))
    return bool(np.median(abs(scale(peaks.energy) - other(peaks.energy)) / width) > fwhms / 2)


def _named_share(peaks: Peaks, identified: Identified) -> float:
    strongest = np.argsort(-peaks.area / peaks.noise_at(peaks.energy))[:12]
    return float((identified.origin[strongest] != "").mean())
