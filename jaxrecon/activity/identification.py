"""Which nuclides a spectrum's peaks belong to.

A nuclide's odds compare two accounts of the spectrum: with its lines, and with their peaks left to
other nuclides, artefacts or chance. They weigh each peak's place and area, and each line that
should have shown and did not. The efficiency is not known, so it is averaged over a few curves.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from jaxrecon.activity import artefacts
from jaxrecon.activity.peaks import Peaks, bell
from jaxrecon.activity.table import Lines, Nuclide, nuclides

# Each curve's slope in logarithms at high energies, and the keV below which photons are absorbed.
_SLOPES, _CUTS = (axis.ravel()[:, None] for axis in np.meshgrid([0.4, 0.8, 1.2], [12, 45, 90, 170]))
_LOG_ACTIVITIES = 10.0  # The e-folds over which an activity is spread beforehand.
_OVERLOOKED = 0.1  # The chance that a line which should just show does not. It falls with its area.
_USUALLY_UNKNOWN = 0.2  # The share of peaks that nothing in the table explains.
_X_RAYS_END = 115.0  # keV
_LEAST_NATURAL, _LEAST_ARTIFICIAL = 0.5, 0.8  # The probability from which a nuclide is claimed.
_LEAST_SCALE_ERROR = 0.05  # Of a FWHM.


class Found(NamedTuple):
    nuclide: Nuclide
    probability: float
    log_odds: float
    peaks: np.ndarray  # That its gamma rays are the most of.
    energies: np.ndarray  # Of those lines.
    energy_sds: np.ndarray


class Identified(NamedTuple):
    found: list[Found]
    nuclide: np.ndarray  # For each peak, or "".
    origin: np.ndarray  # "gamma", "X-ray", "annihilation", a sum or an escape, or "".
    probability: np.ndarray

    @property
    def log_odds(self) -> float:
        return sum(one.log_odds for one in self.found)


def usual_yields(lines: Lines) -> np.ndarray:
    """Counts for each decay in a usual detector, but for a factor."""
    return lines.intensity * _efficiencies(lines.energy)[4]


def prior_log_odds(nuclide: Nuclide, named: Collection[str]) -> float:
    if nuclide.name in named:
        return 3.0
    return (-0.5 if nuclide.common else -4.0) - 2.0 * (nuclide.kind != "natural")


def identify(
    peaks: Peaks, named: Collection[str] = (), scale_sd: np.ndarray | float = 0.0
) -> Identified:
    """`named` are known to be there. `scale_sd` is the energy scale's error at each peak."""
    if not peaks.energy.size:
        return Identified([], np.zeros(0, object), np.zeros(0, object), np.zeros(0))
    scene = _Scene(peaks, np.hypot(scale_sd, _LEAST_SCALE_ERROR * peaks.fwhm_at(peaks.energy)))
    candidates = [
        one for nuclide in nuclides().values() if (one := _Candidate.of(nuclide, scene, named))
    ]
    odds = {one: one.weigh(scene)[0] for one in candidates}
    # Accepting a nuclide seldom raises another's odds, so only the leader's need renewing.
    while odds and odds[leader := max(odds, key=odds.__getitem__)] > 0:
        odds[leader], areas = leader.weigh(scene)
        if odds[leader] > 0 and odds[leader] >= max(odds.values()):
            scene.accept(leader, areas)
            del odds[leader]

    # Where many peaks stay unexplained, a match is more easily chance.
    unknown = (scene.explained < 0.2 * peaks.area) & (scene.otherwise < 2 * scene.chance)
    scene.expect_unknown(max(unknown.sum() / (unknown.size + 1), _USUALLY_UNKNOWN))
    verdicts = {}
    for one in reversed(list(scene.accepted)):
        scene.withdraw(one)
        log_odds, areas = one.weigh(scene)
        main = one.peak[np.where(one.peak >= 0, areas * one.is_gamma, 0).argmax()]
        rivals = [other.weigh(scene)[0] for other in odds if other.contests(one, main)]
        probability = float(expit(log_odds - np.logaddexp.reduce([0, *rivals])))
        if probability >= (_LEAST_NATURAL if one.nuclide.kind == "natural" else _LEAST_ARTIFICIAL):
            scene.accept(one, areas)
            verdicts[one] = probability, log_odds
    return _labelled(scene, verdicts)


def _efficiencies(energy: np.ndarray) -> np.ndarray:
    return (1 + (energy / 130) ** 2) ** (-_SLOPES / 2) * np.exp(
        -np.minimum((_CUTS / energy) ** 2.5, 30)
    )


def _area_density(log_ratio: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Student's t with 4 degrees of freedom: summing and absorption can change a line a lot."""
    return 0.375 / sd * (1 + (log_ratio / sd) ** 2 / 4) ** -2.5


def _scatter(energy: np.ndarray) -> np.ndarray:
    """Of a line's ln area about the best curve."""
    return 0.3 + 0.9 * np.exp(-energy / 70)


class _Scene:
    """The peaks, and what the nuclides accepted so far explain of them."""

    def __init__(self, peaks: Peaks, scale_sd: np.ndarray) -> None:
        self.peaks, self.scale_sd = peaks, scale_sd
        self.accepted: dict[_Candidate, np.ndarray] = {}
        self.explained, self.placed = np.zeros((2, peaks.energy.size))
        self.artefacts: dict[_Candidate | None, tuple] = {
            None: self._likeliest(list(artefacts.of_any_spectrum(peaks)))
        }
        self.known: dict[_Candidate, tuple] = {}
        self.expect_unknown(_USUALLY_UNKNOWN)

    def expect_unknown(self, share: float) -> None:
        """Such peaks crowd where the others do, and are mostly faint."""
        peaks, extent = self.peaks, np.ptp(self.peaks.grid)
        crowding = bell(peaks.energy - peaks.energy[:, None], extent / 15).sum(1)
        significance = np.maximum(peaks.area / peaks.noise_at(peaks.energy) / 3, 1)
        self.chance = (share * crowding + 2 / extent) * 0.6 * significance**-0.6
        self.chance *= np.where(peaks.energy < _X_RAYS_END, 3, 1)
        self._update()

    def accept(self, one: "_Candidate", areas: np.ndarray) -> None:
        if one not in self.known:
            strongest = self.peaks.area[one.peak[one.peak >= 0]].max()
            self.known[one] = self._likeliest(list(artefacts.of_nuclide(one.nuclide, strongest)))
        self.accepted[one], self.artefacts[one] = areas, self.known[one]
        self._update()

    def withdraw(self, one: "_Candidate") -> None:
        del self.accepted[one], self.artefacts[one]
        self._update()

    def _likeliest(self, listed: list[artefacts.Artefact]) -> tuple[np.ndarray, list]:
        """Each peak's density as any of them, per keV and ln area, and its likeliest one."""
        listed = listed or [artefacts.Artefact(0, 0, 0, "")]
        density = 0.25 * artefacts.densities(listed, self.peaks, self.scale_sd)
        return density.sum(0), [listed[row] for row in density.argmax(0)]

    def _update(self) -> None:
        self.explained, self.placed = np.zeros((2, self.peaks.energy.size))
        for one, areas in self.accepted.items():
            seen = one.peak >= 0
            self.explained[one.peak[seen]] += areas[seen]
            self.placed[one.peak[seen]] += (areas * one.placed)[seen]
        self.otherwise = self.chance + sum(density for density, _ in self.artefacts.values())


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A nuclide's lines, with those that fall in one peak taken together."""

    nuclide: Nuclide
    prior: float
    leading: np.ndarray  # The strongest of each entry's lines.
    energy: np.ndarray
    peak: np.ndarray  # -1 where there is none.
    placed: np.ndarray  # The density of the peak's energy, if it is this line.
    yields: np.ndarray  # Over (curve, entry).
    limit: np.ndarray  # The area from which it would show.
    is_gamma: np.ndarray

    @staticmethod
    def of(nuclide: Nuclide, scene: _Scene, named: Collection[str]) -> "_Candidate | None":
        peaks, lines = scene.peaks, nuclide.lines
        (inside,) = np.nonzero((lines.energy > peaks.grid[0]) & (lines.energy < peaks.grid[-1]))
        energy, gamma = lines.energy[inside], lines.origin[inside] == "gamma"
        near, fwhm = peaks.nearest(energy), peaks.fwhm_at(energy)
        sd, gap = np.hypot(peaks.energy_sd, scene.scale_sd)[near], abs(peaks.energy[near] - energy)
        seen = gap < np.maximum(0.7 * np.maximum(fwhm, peaks.fwhm[near]), 3 * sd)
        if not (seen & gamma).any():
            return None
        yields = lines.intensity[inside] * _efficiencies(energy)
        if yields[4, seen & gamma].max() < 0.1 * yields[4, gamma].max():
            return None
        entries, entry = np.unique(
            np.where(seen, near, -1 - np.arange(seen.size)), return_inverse=True
        )
        shares = (entry == np.arange(entries.size)[:, None]) * yields[4]
        first, mean = shares.argmax(1), shares @ energy / shares.sum(1)
        if not (seen & gamma)[first].any():
            return None
        # If its main lines are out of range, it would have to be strong to show at all.
        visible = yields[4, gamma].max() / usual_yields(lines.gammas).max()
        sd = np.hypot(sd[first], np.where(gamma, lines.energy_sd[inside], 0.2 * fwhm)[first])
        offset, blend = peaks.energy[near[first]] - mean, np.hypot(sd, 0.3 * fwhm[first])
        flank = 0.3 * peaks.area[near] * np.exp(-0.5 * (gap / (0.6 * fwhm)) ** 2)
        return _Candidate(
            nuclide,
            prior_log_odds(nuclide, named) + np.log(visible),
            inside[first],
            mean,
            np.maximum(entries, -1),
            0.85 * bell(offset, sd) + 0.15 * bell(offset, blend),
            yields @ (shares > 0).T,
            (4 * peaks.noise_at(energy) + flank)[first],
            gamma[first],
        )

    def weigh(self, scene: _Scene) -> tuple[float, np.ndarray]:
        """The log odds that it is there, and its entries' likeliest areas."""
        peaks, peak, seen = scene.peaks, self.peak, self.peak >= 0
        area, explained, otherwise = peaks.area[peak], scene.explained[peak], scene.otherwise[peak]
        sd = np.hypot(_scatter(self.energy), seen * peaks.area_sd[peak] / area)
        anchors = np.argsort(-self.yields[4] * seen * self.is_gamma)[
            : min((seen & self.is_gamma).sum(), 4)
        ]
        left = np.maximum(area - explained, 0.05 * area)[anchors]
        areas = (left / self.yields[:, anchors])[..., None] * self.yields[:, None] + 1e-30

        overlooked = _OVERLOOKED * np.minimum(self.limit / areas, 1)
        unseen = overlooked + (1 - overlooked) * ndtr(np.log(self.limit / areas) / (sd + 0.15))
        total, before = explained + areas, explained + 1e-30
        placed = (scene.placed[peak] + areas * self.placed) / total
        with_it = placed * _area_density(np.log(area / total), sd) + otherwise * unseen
        without = scene.placed[peak] / before * _area_density(np.log(area / before), sd) + otherwise
        log_ratio = np.log(np.where(seen, with_it / without, unseen)) @ self.is_gamma
        showing = np.maximum((areas > self.limit) @ (seen & self.is_gamma).astype(float), 1)
        log_ratio += np.log(0.3 * np.sqrt(2 * np.pi / showing) / _LOG_ACTIVITIES)
        best = np.unravel_index(log_ratio.argmax(), log_ratio.shape)
        mean = np.logaddexp.reduce(log_ratio.max(1)) - np.log(len(log_ratio))
        return float(self.prior + mean), areas[best]

    def contests(self, other: "_Candidate", peak: int) -> bool:
        """A parent and its daughter agree on what emits a line, and so are no rivals."""
        emitters = [
            set(one.nuclide.lines.emitter[one.leading[one.peak == peak]]) for one in (self, other)
        ]
        return bool(emitters[0]) and emitters[0] != emitters[1]


def _labelled(scene: _Scene, verdicts: dict[_Candidate, tuple[float, float]]) -> Identified:
    peaks, size = scene.peaks, scene.peaks.energy.size
    names, origins, probability = (
        np.full(size, "", object),
        np.full(size, "", object),
        np.zeros(size),
    )
    sd, explained = (
        np.hypot(_scatter(peaks.energy), peaks.area_sd / peaks.area),
        scene.explained + 1e-30,
    )
    as_lines = scene.placed / explained * _area_density(np.log(peaks.area / explained), sd)
    as_artefact, total = scene.otherwise - scene.chance, as_lines + scene.otherwise
    is_line = (as_lines > as_artefact) & (as_lines > scene.chance)

    parts = list(scene.artefacts.values())
    likeliest = np.stack([density for density, _ in parts]).argmax(0)
    for peak in np.flatnonzero(~is_line & (as_artefact > scene.chance)).tolist():
        one = parts[likeliest.item(peak)][1][peak]
        names[peak], origins[peak] = one.nuclide, one.origin
        probability[peak] = as_artefact[peak] / total[peak]

    largest = np.zeros(size)
    for one, areas in scene.accepted.items():
        np.maximum.at(largest, one.peak[one.peak >= 0], areas[one.peak >= 0])
    found = []
    for one, areas in scene.accepted.items():
        own = (one.peak >= 0) & is_line[one.peak] & (areas >= largest[one.peak])
        lines, peak = one.nuclide.lines.where(one.leading[own]), one.peak[own]
        names[peak] = lines.emitter if one.nuclide.kind == "natural" else one.nuclide.name
        origins[peak] = lines.origin
        probability[peak] = verdicts[one][0] * as_lines[peak] / total[peak]
        clean = own & one.is_gamma & (areas > 0.8 * explained[one.peak])
        sds = one.nuclide.lines.energy_sd[one.leading[clean]]
        found.append(Found(one.nuclide, *verdicts[one], one.peak[clean], one.energy[clean], sds))
    pairs = abs(peaks.energy - artefacts.ELECTRON_MASS) < 0.5 * peaks.fwhm
    origins[pairs & (origins == "gamma")] = "gamma and annihilation"
    probability[pairs] = 1 - (scene.chance / total)[pairs]
    return Identified(sorted(found, key=lambda one: -one.log_odds), names, origins, probability)
