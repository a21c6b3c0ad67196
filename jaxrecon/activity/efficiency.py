"""A detector's full-energy efficiency."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator


class Efficiency(NamedTuple):
    """Known only between its first and last energies, which ascend. Its error is one for all."""

    energy: np.ndarray
    value: np.ndarray
    sd: np.ndarray

    def covers(self, energy: np.ndarray) -> np.ndarray:
        # A table's energies are often those of lines, rounded.
        return (energy > self.energy[0] - 0.5) & (energy < self.energy[-1] + 0.5)

    def at(self, energy: np.ndarray) -> np.ndarray:
        """By a cubic in logarithms that never overshoots the points."""
        if self.energy.size == 1:
            return np.full(np.shape(energy), self.value[0])
        curve = PchipInterpolator(np.log(self.energy), np.log(self.value))
        return np.exp(curve(np.log(np.clip(energy, self.energy[0], self.energy[-1]))))

    def relative_sd(self, energy: np.ndarray) -> np.ndarray:
        return np.interp(energy, self.energy, self.sd / self.value)
