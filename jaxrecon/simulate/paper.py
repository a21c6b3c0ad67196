"""The source paper's stations (its section 4), and an invented release that they see."""

from datetime import datetime

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.analysis.sources.decay import half_life_of
from jaxrecon.simulate.source import Release, collections, invented_fields, measure

TRUTH = Release(lon=128.6, lat=41.7, start=datetime(2013, 4, 6, 21, 30), amount=2e12)


def paper_samples() -> pd.DataFrame:
    """The paper's 11 collections, not yet measured."""
    backgrounds = ("threshold", "background_mean", "background_sigma")
    takasaki = dict(zip(backgrounds, (0.0688, 0.0244, 0.85), strict=True))
    ussuriysk = dict(zip(backgrounds, (0.0749, 0.0194, 1.61), strict=True))
    return pd.concat(
        [
            collections("RN38", 139.1, 36.3, "2013-04-07T07:00", 6, **takasaki),
            collections("RN58", 132.0, 44.2, "2013-04-07T12:00", 5, **ussuriysk),
        ],
        ignore_index=True,
    ).assign(nuclide="Xe-131m")


def paper_fields(
    samples: pd.DataFrame, lats: np.ndarray, lons: np.ndarray, step: str
) -> xr.DataArray:
    """The paper's resolution is 0.1 degrees and 15 minutes."""
    edges = pd.date_range("2013-04-06T00:00", "2013-04-10T07:00", freq=step)
    return invented_fields(samples, edges, lats, lons)


def observe(
    samples: pd.DataFrame, lats: np.ndarray, lons: np.ndarray, step: str
) -> tuple[pd.DataFrame, xr.DataArray]:
    """What the samples measure of the release, and their fields."""
    fields = paper_fields(samples, lats, lons, step)
    rng = np.random.default_rng(0)
    return measure(
        samples, fields, TRUTH, rng, scatter=0.1, half_life=half_life_of("Xe-131m")
    ), fields
