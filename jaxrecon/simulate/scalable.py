"""A source case and a spectrum that can be made at any size."""

from datetime import datetime

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.analysis.settings import Source
from jaxrecon.analysis.sources.case import Case
from jaxrecon.simulate.paper import observe, paper_samples
from jaxrecon.simulate.spectrum import simulate_spectrum

FWHM = 1.4  # keV
_CHANNEL, _LOWEST = 0.4, 400.0  # keV
_CHANNELS_PER_LINE = 50
_AREAS = (2e4, 600.0, 4e3, 1500.0)


def network_case(num_samples: int = 11, num_cells: int = 6400, step: str = "1h") -> Case:
    """The demo's release, within 25 x 16 degrees and 4 days, on about `num_cells` square cells.

    The first 11 samples are the paper's. The others repeat them at stations scattered downwind.
    """
    rng, pair = np.random.default_rng(0), paper_samples()
    tables = [pair]
    for copy in range(1, -(-num_samples // len(pair))):
        station, names = pd.factorize(pair["station"])
        lon, lat = rng.uniform((130, 33), (144, 45), (len(names), 2))[station].T
        labels = {name: f"{copy}-" + pair[name] for name in ("id", "station")}
        tables.append(pair.assign(lon=lon, lat=lat, **labels))
    num_rows = round((num_cells * 16 / 25) ** 0.5)
    lats, lons = np.linspace(32, 48, num_rows), np.linspace(120, 145, round(num_cells / num_rows))
    samples = pd.concat(tables, ignore_index=True).head(num_samples)
    source = Source(time=(datetime(2013, 4, 6), datetime(2013, 4, 10)), amount=(1e9, 1e15))
    return Case(*observe(samples, lats, lons, step), source)


def comb_lines(num_channels: int) -> dict[float, float]:
    """Energies and areas: strong and faint lines in turn, one in every 50 channels."""
    channels = np.arange(_CHANNELS_PER_LINE // 2, num_channels - 10, _CHANNELS_PER_LINE)
    energies = _LOWEST + _CHANNEL * (channels + 5 * np.sin(channels))
    return dict(zip(energies.tolist(), np.resize(_AREAS, len(channels)).tolist(), strict=True))


def comb_spectrum(num_channels: int, seed: int = 0) -> xr.DataArray:
    """`comb_lines` on a gently waving background, so that every stretch is about as hard."""
    centres = _LOWEST + _CHANNEL * np.arange(num_channels)
    background, rng = 200 + 50 * np.cos(centres / 150), np.random.default_rng(seed)
    return simulate_spectrum(centres, comb_lines(num_channels), background, lambda _: FWHM, rng)
