"""Peaks that are no nuclide's own line: sums, escapes, annihilation and the shield's X-rays."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from jaxrecon.activity.peaks import Peaks, bell
from jaxrecon.activity.table import Nuclide

ELECTRON_MASS = 510.999  # keV
_LEAD = (72.805, 74.969, 84.8, 87.3)  # Its K X-rays.
_LEAST_PAIR_ENERGY = 1200.0  # Below this, too few pairs are made for an escape peak to show.
_NUM_PILED = 5


class Artefact(NamedTuple):
    energy: float
    chance: float  # That it shows as a peak.
    most: float  # Counts.
    origin: str
    nuclide: str = ""


def of_any_spectrum(peaks: Peaks) -> Iterator[Artefact]:
    yield Artefact(ELECTRON_MASS, 0.9, np.inf, "annihilation")
    for energy in _LEAD:
        yield Artefact(energy, 0.4, np.inf, "X-ray", "Pb")
    for energy, area in zip(peaks.energy, peaks.area, strict=True):
        for count, name in ((1, "single"), (2, "double")) if energy > _LEAST_PAIR_ENERGY else ():
            origin = f"{name} escape of {energy:.1f}"
            yield Artefact(energy - count * ELECTRON_MASS, 0.5, 0.4 * area, origin)
    for pair in combinations_with_replacement(np.argsort(-peaks.area)[:_NUM_PILED], 2):
        yield _sum(peaks.energy[list(pair)], 0.1, 0.03 * peaks.area[list(pair)].min(), "")


def of_nuclide(nuclide: Nuclide, area: float) -> Iterator[Artefact]:
    """Photons of one decay that strike together. `area` is that of its strongest peak."""
    for emitter in dict.fromkeys(nuclide.lines.emitter):
        lines = nuclide.lines.where(nuclide.lines.emitter == emitter)
        order = np.argsort(-lines.intensity)
        for size, count, least in ((2, 16, 0.02), (3, 6, 0.1)):
            strong = [
                n for n in order[:count] if lines.intensity[n] > least * lines.intensity.max()
            ]
            for group in map(list, combinations_with_replacement(strong, size)):
                gammas = [n for n in group if lines.origin[n] == "gamma"]
                if len(set(gammas)) == len(gammas) > 0:
                    ratios = lines.intensity[group] / lines.intensity.max()
                    share = ratios.prod() ** 0.25
                    chance = share * (0.5 if size == 2 else 0.1)
                    most = 0.7 * area * min(share**2, 2 * ratios.min())
                    yield _sum(lines.energy[group], chance, most, str(emitter))


def densities(artefacts: Sequence[Artefact], peaks: Peaks, scale_sd: np.ndarray) -> np.ndarray:
    """Of each artefact being each peak, per keV, over (artefact, peak)."""
    energy, chance, most = np.reshape([one[:3] for one in artefacts], (-1, 3)).T[..., None]
    sd = np.sqrt(peaks.energy_sd**2 + scale_sd**2 + (0.15 * peaks.fwhm_at(peaks.energy)) ** 2)
    return chance * bell(peaks.energy - energy, sd) * (peaks.area - 2 * peaks.area_sd < most)


def _sum(energies: np.ndarray, chance: float, most: float, nuclide: str) -> Artefact:
    origin = "sum of " + " + ".join(f"{energy:.1f}" for energy in np.sort(energies))
    return Artefact(float(energies.sum()), chance, most, origin, nuclide)
