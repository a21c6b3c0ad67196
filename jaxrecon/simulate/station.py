"""A particulate station's spectra of known concentrations, as IMS2.0 messages."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from jaxrecon.activity.decay import Timing
from jaxrecon.activity.table import nuclides
from jaxrecon.simulate.spectrum import compton_shares, simulate_spectrum

# In uBq/m3. Each sample has between half and twice as much.
_NATURAL = {"Be-7": 4000.0, "Pb-210": 400.0, "Pb-212": 30_000.0, "K-40": 800.0}
_POINTS = np.array([40, 60, 88, 122, 166, 279, 392, 662, 898, 1173, 1332, 1836, 2700.0])  # keV
_NUM_CHANNELS, _WIDTH = 8192, 0.33


@dataclass(frozen=True)
class Station:
    """`flow` is in m^3 an hour, and the errors are the sds of the stated efficiency and gain."""

    flow: float = 900.0
    cooling_h: float = 24.0
    counting_h: float = 23.0
    efficiency_error: float = 0.03
    gain_error: float = 1e-3
    natural: float = 1.0  # A factor on the natural nuclides, and on the continuum from outside.

    @staticmethod
    def efficiency(energy: np.ndarray) -> np.ndarray:
        return 0.09 * (1 + (energy / 180) ** 2) ** -0.4 * np.exp(-((45 / energy) ** 2))

    @staticmethod
    def fwhm(energy: np.ndarray) -> np.ndarray:
        return np.sqrt(0.9 + 2.6e-3 * energy + 1e-7 * energy**2)

    def message(
        self, sample: Mapping, concentrations: Mapping[str, float], rng: np.random.Generator
    ) -> str:
        """`sample` has an id, station, start and stop. `concentrations` are in uBq/m3."""
        start, stop = pd.Timestamp(sample["start"]), pd.Timestamp(sample["stop"])
        collection = (stop - start).total_seconds()
        real, volume = 3600 * self.counting_h, self.flow * collection / 3600
        timing = Timing(real, 0.998 * real, collection, 3600 * self.cooling_h)
        natural = {
            name: self.natural * usual * 2 ** rng.uniform(-1, 1) for name, usual in _NATURAL.items()
        }
        bias = 1 + self.efficiency_error * rng.normal()
        activities = {
            name: 1e-6 * volume * bias * value
            for name, value in (natural | dict(concentrations)).items()
        }
        counts = self._counts(activities, timing, rng)

        efficiency, clock = self.efficiency(_POINTS), "%Y/%m/%d %H:%M:%S.0"
        counted = f"{stop + pd.Timedelta(hours=self.cooling_h):{clock}}"
        code = sample["station"]
        blocks = {
            "Header 3": [f"{code} {code}_001 P SIMULATED FULL", sample["id"], "0 0 0", counted],
            "Comment": ["Simulated"],
            "Collection": [f"{start:{clock}} {stop:{clock}} {volume:.2f}"],
            "Acquisition": [f"{counted} {timing.real:.1f} {timing.live:.1f}"],
            "g_Energy": _rows(_POINTS / _WIDTH + 0.5, 0 * _POINTS),
            "g_Resolution": _rows(self.fwhm(_POINTS), 0 * _POINTS),
            "g_Efficiency": _rows(efficiency, self.efficiency_error * efficiency),
            "g_Spectrum": [f"{_NUM_CHANNELS} {_NUM_CHANNELS * _WIDTH:.0f}"]
            + [
                " ".join(map(str, [first + 1, *counts[first : first + 5]]))
                for first in range(0, _NUM_CHANNELS, 5)
            ],
        }
        lines = ["BEGIN IMS2.0", "MSG_TYPE DATA", "MSG_ID 1 SIMULATED", "DATA_TYPE SAMPLEPHD"]
        lines += [line for name, own in blocks.items() for line in (f"#{name}", *own)]
        return "\n".join([*lines, "STOP", ""])

    def _counts(
        self, activities: Mapping[str, float], timing: Timing, rng: np.random.Generator
    ) -> list[int]:
        """`activities` are the Bq that were collected."""
        table = nuclides()
        decays = {
            name: value * timing.decays(table[name].half_life) for name, value in activities.items()
        }
        for one in table.values():
            if one.feeder in activities:
                grown = timing.daughter_decays(table[one.feeder].half_life, one.half_life)
                decays[one.name] = decays.get(one.name, 0) + activities[one.feeder] * grown
        areas = {511.0: 0.02 * self.natural * timing.live}
        for name, count in decays.items():
            lines = table[name].lines
            for energy, area in zip(
                lines.energy, count * lines.intensity * self.efficiency(lines.energy), strict=True
            ):
                areas[energy] = areas.get(energy, 0) + area
        areas = {energy: area for energy, area in areas.items() if area > 0.5}
        centres = _WIDTH * (1 + self.gain_error * rng.normal()) * (np.arange(_NUM_CHANNELS) + 0.5)
        continuum = self.natural * timing.live * (1.5e-3 * np.exp(-centres / 400) + 4e-5)
        for energy in sorted(areas, key=areas.__getitem__)[-25:]:
            continuum += areas[energy] * (0.3 + energy / 400) * compton_shares(centres, energy)
        counts = simulate_spectrum(centres, areas, continuum, self.fwhm, rng, tail=0.02, step=1e-3)
        return rng.binomial(counts, ndtr((centres - 30) / 2)).tolist()  # The lower threshold.


def _rows(values: np.ndarray, errors: np.ndarray) -> list[str]:
    return [f"{a:.2f} {b:.6g} {c:.3g}" for a, b, c in zip(_POINTS, values, errors, strict=True)]
