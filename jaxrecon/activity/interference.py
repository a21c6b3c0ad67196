"""Which of a nuclide's lines to measure, and what other nuclides add to them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxrecon.activity.artefacts import ELECTRON_MASS
from jaxrecon.activity.efficiency import Efficiency
from jaxrecon.activity.identification import Found, Identified
from jaxrecon.activity.peaks import Peaks
from jaxrecon.activity.table import Lines, Nuclide

_SAME, _OVERLAPPING = 0.5, 0.9  # FWHMs between lines: that are one, and that disturb each other.
_MOST_LINES, _LEAST_WORTH = 4, 0.03  # A line's worth is its share of the best one's information.
_TRANSFER_ERROR = 0.04  # In taking one line's area from another's: efficiency, summing and shape.


class Intruders(NamedTuple):
    """Other nuclides' lines beside one that is measured."""

    nuclide: np.ndarray
    energy: np.ndarray
    area: np.ndarray
    area_sd: np.ndarray


def resolved_lines(nuclide: Nuclide, peaks: Peaks) -> Lines:
    """Its gamma rays, with those that the detector cannot part taken as one."""
    lines = nuclide.lines.gammas
    apart = np.diff(lines.energy, prepend=-np.inf) > _SAME * peaks.fwhm_at(lines.energy)
    (starts,) = np.nonzero(apart)
    if not starts.size:
        return lines
    intensity = np.add.reduceat(lines.intensity, starts)
    return lines.where(starts)._replace(
        energy=np.add.reduceat(lines.intensity * lines.energy, starts) / intensity,
        intensity=intensity,
        intensity_sd=np.sqrt(np.add.reduceat(lines.intensity_sd**2, starts)),
    )


def artefacts_on(lines: Lines, identified: Identified, peaks: Peaks) -> np.ndarray:
    """The area of sum and escape peaks on each line. No other peak predicts it."""
    is_artefact = np.array(["sum" in one or "escape" in one for one in identified.origin], bool)
    near = abs(lines.energy[:, None] - peaks.energy) < _OVERLAPPING * peaks.fwhm
    return near @ (peaks.area * is_artefact)


def best_lines(lines: Lines, efficiency: Efficiency, peaks: Peaks, doubt: np.ndarray) -> np.ndarray:
    """The indices of those that would show a faint source best. `doubt` is in counts."""
    yields = lines.intensity * efficiency.at(lines.energy)
    worth = yields**2 / (peaks.noise_at(lines.energy) ** 2 + doubt**2)
    # Any spectrum may have a peak at 511 keV, and X-rays that the table does not know.
    crowded = abs(lines.energy - ELECTRON_MASS) < 1.5 * peaks.fwhm_at(lines.energy)
    worth *= np.select([crowded, lines.energy < 100], [1e-6, 0.1], 1)
    order = np.argsort(-worth)[:_MOST_LINES]
    return np.sort(order[worth[order] >= _LEAST_WORTH * worth.max()])


def intruders_on(
    lines: Lines, nuclide: Nuclide, found: Sequence[Found], efficiency: Efficiency, peaks: Peaks
) -> list[Intruders]:
    """For each line. An intruder's area follows from its peaks that `nuclide` has no part in."""
    rows = []
    for other in found:
        if decays := _decays(other, nuclide, efficiency, peaks):
            own = _foreign_lines(other.nuclide, nuclide)
            area = decays[0] * own.intensity * efficiency.at(own.energy)
            error = np.hypot(decays[1], own.intensity_sd / own.intensity)
            rows += zip(
                [other.nuclide.name] * area.size, own.energy, area, error * area, strict=True
            )
    names, *numbers = np.array(rows, object).reshape(-1, 4).T
    every = Intruders(names, *np.array(numbers, float))
    return [
        Intruders._make(column[near] for column in every)
        for energy in lines.energy
        for near in [
            (abs(every.energy - energy) < _OVERLAPPING * peaks.fwhm_at(energy))
            & (every.area > 0.2 * peaks.noise_at(energy))
        ]
    ]


def inseparable_from(
    lines: Lines, nuclide: Nuclide, found: Sequence[Found], efficiency: Efficiency, peaks: Peaks
) -> list[str]:
    """Nuclides whose only clear peaks lie on `lines`, so that they cannot be subtracted."""
    return [
        other.nuclide.name
        for other in found
        if other.nuclide.name != nuclide.name
        and not _decays(other, nuclide, efficiency, peaks)
        and (abs(other.energies[:, None] - lines.energy) < peaks.fwhm_at(lines.energy)).any()
    ]


def supporting_parent(
    nuclide: Nuclide, found: Sequence[Found], efficiency: Efficiency, peaks: Peaks
) -> Nuclide | None:
    """The longest-lived one whose own peaks account for most of the daughter's main peak."""
    lines = nuclide.lines.gammas
    yields = lines.intensity * efficiency.at(lines.energy)
    parents = [
        other.nuclide
        for other in found
        if other.nuclide.half_life > nuclide.half_life
        and np.isin(nuclide.lines.emitter, other.nuclide.lines.emitter).all()
        and (decays := _decays(other, nuclide, efficiency, peaks))
        and decays[0] * yields.max() > peaks.area[peaks.nearest(lines.energy[yields.argmax()])] / 2
    ]
    return max(parents, key=lambda one: one.half_life, default=None)


def _foreign_lines(other: Nuclide, nuclide: Nuclide) -> Lines:
    """A daughter that both have folded in is no intruder."""
    return other.lines.where(~np.isin(other.lines.emitter, nuclide.lines.emitter))


def _decays(
    other: Found, nuclide: Nuclide, efficiency: Efficiency, peaks: Peaks
) -> tuple[float, float] | None:
    """How many of `other` were counted, and the relative error."""
    lines, energy = _foreign_lines(other.nuclide, nuclide).gammas, other.energies[:, None]
    reach = peaks.fwhm_at(energy)
    intensity = (abs(lines.energy - energy) < _SAME * reach) @ lines.intensity
    main = nuclide.lines.where(
        nuclide.lines.intensity > 0.01 * nuclide.lines.gammas.intensity.max()
    )
    clean = efficiency.covers(other.energies) & (intensity > 0)
    clean &= (abs(main.energy - energy) > 1.5 * reach).all(1)
    if not clean.any():
        return None
    rows = other.peaks[clean]
    implied = np.log(peaks.area[rows] / (intensity[clean] * efficiency.at(other.energies[clean])))
    variance = (peaks.area_sd[rows] / peaks.area[rows]) ** 2 + _TRANSFER_ERROR**2
    middle = np.quantile(implied, 0.5, weights=1 / variance, method="inverted_cdf")
    weight = 1 / (variance + (implied - middle) ** 2 / 4)
    return float(np.exp(weight @ implied / weight.sum())), float(
        np.hypot(weight.sum() ** -0.5, _TRANSFER_ERROR)
    )
