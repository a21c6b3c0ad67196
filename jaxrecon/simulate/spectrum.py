"""Spectra with known lines and background."""

from collections.abc import Callable, Mapping

import numpy as np
import xarray as xr
from scipy.special import ndtr

from jaxrecon.spectrum.response import FWHM_PER_SIGMA, Tails, standard_line

# fmt: off
# Energy in keV: photons per 100 decays. Rounded, and not meant for identifying nuclides.
_ORE_LINES = {
    "Ra-226": {186.21: 3.6},
    "Pa-234m": {766.42: 0.32, 1001.03: 0.84},
    "U-235": {143.76: 11.0, 163.36: 5.1, 185.72: 57.0, 205.31: 5.0},
    "Pb-214": {
        242.00: 7.3, 258.86: 0.53, 274.80: 0.36, 295.22: 18.4, 351.93: 35.6, 462.00: 0.21,
        480.43: 0.34, 487.09: 0.43, 533.66: 0.18, 580.13: 0.37, 785.96: 1.06, 839.06: 0.58,
    },
    "Bi-214": {
        405.72: 0.17, 454.79: 0.29, 469.77: 0.13, 609.32: 45.5, 665.45: 1.53, 703.11: 0.47,
        719.87: 0.39, 768.36: 4.9, 806.18: 1.26, 934.06: 3.1, 1120.29: 14.9, 1155.21: 1.63,
        1238.12: 5.8, 1280.98: 1.43, 1377.67: 4.0, 1385.31: 0.79, 1401.52: 1.33, 1407.99: 2.4,
        1509.21: 2.1, 1583.20: 0.71, 1661.27: 1.05, 1729.60: 2.9, 1764.49: 15.3, 1847.43: 2.0,
        2118.51: 1.16, 2204.06: 4.9, 2293.40: 0.31, 2447.70: 1.55,
    },
}
# fmt: on
_U235_PER_U238 = 0.046  # Activities, in natural uranium.
_ELECTRON_MASS = 511.0  # keV


def simulate_spectrum(
    centres: np.ndarray,
    lines: Mapping[float, float],
    background: np.ndarray | float,
    fwhm: Callable[[np.ndarray], np.ndarray | float],
    rng: np.random.Generator,
    *,
    tail: float = 0,
    step: float = 0,
) -> xr.DataArray:
    """Poisson counts of lines, integrated over each channel, on a background.

    Parameters
    ----------
    centres
        The channels' energies, in keV.
    lines
        Each line's energy and its area: the expected counts, with the tail but not the step.
    background
        The expected counts in each channel.
    fwhm
        The FWHM in keV, as a function of energies.
    tail
        The mass of a low tail, 1.5 sigmas long, relative to the Gaussian's.
    step
        The height of a step below each line, relative to the Gaussian's.
    """
    padded = np.pad(np.asarray(centres, float), 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    energies, areas = np.array(list(lines.items()), float).reshape(-1, 2).T
    offsets = (edges - energies[:, None]) * FWHM_PER_SIGMA / np.reshape(fwhm(energies), (-1, 1))
    below, _ = standard_line(offsets, Tails(np.array([tail, 0]), np.array([1.5, 1])))
    steps = step * ndtr(-(offsets[:, 1:] + offsets[:, :-1]) / 2) / np.sqrt(2 * np.pi)
    expected = background + areas @ (np.maximum(np.diff(below), 0) + steps * np.diff(offsets))
    return xr.DataArray(rng.poisson(expected), {"energy": centres}, name="counts")


def ore_lines(decays: float = 2e7) -> dict[float, float]:
    """The areas that a germanium detector sees in so many decays of U-238, in equilibrium."""
    return {
        energy: decays * (_U235_PER_U238 if nuclide == "U-235" else 1) * photons / 100
        * 0.01 * (energy / 600) ** -0.8 * float(np.exp(-((100 / energy) ** 2)))
        for nuclide, lines in _ORE_LINES.items()
        for energy, photons in lines.items()
    }  # fmt: skip


def uranium_ore(rng: np.random.Generator) -> xr.DataArray:
    """`ore_lines` and their Compton continua, in 8,192 channels up to 2.6 MeV."""
    width, lines = 0.32, ore_lines()
    centres = np.round(width * (np.arange(8192) + 0.5), 2)
    continuum = sum(
        area * (1 + energy / 250) * _compton(centres, energy) for energy, area in lines.items()
    )
    scatter = 400 * np.exp(-centres / 220) + 0.5  # From the ore and the shield.

    def fwhm(energy: np.ndarray) -> np.ndarray:
        return np.sqrt(0.9 + 1.7e-3 * energy + 2e-7 * energy**2)

    counts = simulate_spectrum(centres, lines, continuum + scatter, fwhm, rng, tail=0.04, step=1e-3)
    return counts.copy(data=rng.binomial(counts, ndtr((centres - 40) / 2)))  # The lower threshold.


def _compton(centres: np.ndarray, energy: float) -> np.ndarray:
    """Each channel's share: Klein-Nishina's recoil spectrum, and multiple scatters beyond."""
    alpha = energy / _ELECTRON_MASS
    edge = energy * 2 * alpha / (1 + 2 * alpha)
    share = np.minimum(centres, edge) / energy
    ratio = share / (1 - share)
    single = 2 + (ratio / alpha) ** 2 + ratio * (share - 2 / alpha)
    beyond = 0.5 * np.clip((energy - centres) / (energy - edge), 0, 1) ** 2
    density = single * (beyond + 0.5 * ndtr((edge - centres) / (0.012 * edge + 4)))
    return density / density.sum()
