"""Spectra with known lines and background."""

from collections.abc import Callable, Mapping

import numpy as np
import xarray as xr
from scipy.special import ndtr

from jaxrecon.activity.artefacts import ELECTRON_MASS
from jaxrecon.activity.table import nuclides
from jaxrecon.spectrum.response import FWHM_PER_SIGMA, Tails, standard_line

_ORE = {"U-238": 1.0, "Ra-226": 1.0, "U-235": 0.046}  # Activities, in natural uranium.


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
    """The main areas that a germanium detector sees in so many decays of U-238, in equilibrium."""
    areas = {}
    for name, share in _ORE.items():
        lines = nuclides()[name].lines.gammas
        efficiency = 0.01 * (lines.energy / 600) ** -0.8 * np.exp(-((100 / lines.energy) ** 2))
        main = (share * lines.intensity > 1.5e-3) & (lines.energy > 140)
        own = decays * share * lines.intensity * efficiency
        areas |= dict(zip(lines.energy[main].tolist(), own[main].tolist(), strict=True))
    return areas


def uranium_ore(rng: np.random.Generator) -> xr.DataArray:
    """`ore_lines` and their Compton continua, in 8,192 channels up to 2.6 MeV."""
    width, lines = 0.32, ore_lines()
    centres = np.round(width * (np.arange(8192) + 0.5), 2)
    continuum = sum(
        area * (1 + energy / 250) * compton_shares(centres, energy)
        for energy, area in lines.items()
    )
    scatter = 400 * np.exp(-centres / 220) + 0.5  # From the ore and the shield.

    def fwhm(energy: np.ndarray) -> np.ndarray:
        return np.sqrt(0.9 + 1.7e-3 * energy + 2e-7 * energy**2)

    counts = simulate_spectrum(centres, lines, continuum + scatter, fwhm, rng, tail=0.04, step=1e-3)
    return counts.copy(data=rng.binomial(counts, ndtr((centres - 40) / 2)))  # The lower threshold.


def compton_shares(centres: np.ndarray, energy: float) -> np.ndarray:
    """Each channel's share: Klein-Nishina's recoil spectrum, and multiple scatters beyond."""
    alpha = energy / ELECTRON_MASS
    edge = energy * 2 * alpha / (1 + 2 * alpha)
    share = np.minimum(centres, edge) / energy
    ratio = share / (1 - share)
    single = 2 + (ratio / alpha) ** 2 + ratio * (share - 2 / alpha)
    beyond = 0.5 * np.clip((energy - centres) / (energy - edge), 0, 1) ** 2
    density = single * (beyond + 0.5 * ndtr((edge - centres) / (0.012 * edge + 4)))
    return density / density.sum()
