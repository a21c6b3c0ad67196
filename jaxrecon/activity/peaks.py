"""A spectrum's peaks, and what it would have shown elsewhere."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Scale = Callable[[np.ndarray], np.ndarray]


class Peaks(NamedTuple):
    """The first five are over peaks, in order of energy. The others sample the whole spectrum."""

    energy: np.ndarray
    energy_sd: np.ndarray
    area: np.ndarray
    area_sd: np.ndarray
    fwhm: np.ndarray
    grid: np.ndarray
    usual_fwhm: np.ndarray
    noise: np.ndarray  # The sd of a faint line's area.

    def fwhm_at(self, energy: np.ndarray) -> np.ndarray:
        return np.interp(energy, self.grid, self.usual_fwhm)

    def noise_at(self, energy: np.ndarray) -> np.ndarray:
        return np.interp(energy, self.grid, self.noise)

    def nearest(self, energy: np.ndarray) -> np.ndarray:
        return np.searchsorted((self.energy[1:] + self.energy[:-1]) / 2, energy)

    def rescaled(self, scale: Scale) -> "Peaks":
        def stretch(energy: np.ndarray) -> np.ndarray:
            return scale(energy + 0.5) - scale(energy - 0.5)

        return self._replace(
            energy=scale(self.energy),
            energy_sd=self.energy_sd * stretch(self.energy),
            fwhm=self.fwhm * stretch(self.energy),
            grid=scale(self.grid),
            usual_fwhm=self.usual_fwhm * stretch(self.grid),
        )


def bell(offset: np.ndarray, sd: np.ndarray | float) -> np.ndarray:
    return np.exp(-0.5 * (offset / sd) ** 2) / (np.sqrt(2 * np.pi) * sd)
