"""Samples of a known release, carried by an invented wind."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.transport import PuffModel, Receptor, Winds

_HOUR = pd.Timedelta(hours=1)
_NEGLIGIBLE = 1e-22  # m^-3


@dataclass(frozen=True)
class Release:
    """`amount` Bq, let out evenly over `hours`, or at once."""

    lon: float
    lat: float
    start: datetime
    amount: float
    hours: float = 0.0


def collections(
    station: str, lon: float, lat: float, first: str, count: int, **columns: float
) -> pd.DataFrame:
    """Back-to-back 12-hour samples of one station, not yet measured."""
    start = pd.date_range(first, periods=count, freq="12h")
    ids = start.strftime(f"{station}-%Y%m%dT%H")
    times = {"start": start, "stop": start + 12 * _HOUR}
    return pd.DataFrame({"id": ids, "station": station, "lon": lon, "lat": lat, **times, **columns})


def invented_fields(
    samples: pd.DataFrame,
    edges: pd.DatetimeIndex,
    lats: np.ndarray,
    lons: np.ndarray,
    phase: float = 0.0,
) -> xr.DataArray:
    """Fields without decay, over the steps between `edges`, in a meandering north-westerly.

    `phase` moves the meanders, in radians.
    """
    centres = edges[:-1] + (edges[1] - edges[0]) / 2
    origin = edges[0]
    hours = np.asarray((centres - origin) / _HOUR)
    axes = [np.linspace(axis[0], axis[-1], 40) for axis in (hours, lats, lons)]
    hour, lat, lon = np.meshgrid(*axes, indexing="ij")
    u = 7.0 + 1.5 * np.cos(0.3 * lat - 0.05 * hour + phase)
    v = -4.4 + 2.2 * np.cos(0.28 * lon + 0.06 * hour + phase)
    winds = Winds(*map(jnp.asarray, (u, v, *axes)))
    periods = [(samples[name] - origin) / _HOUR for name in ("start", "stop")]
    receptors = np.array([samples["lon"], samples["lat"], *periods], float).T
    grid = [jnp.asarray(axis) for axis in (hours[:, None], lats, lons)]

    footprint = jax.jit(PuffModel().footprint)
    values = np.empty((len(samples), hours.size, lats.size, lons.size), np.float32)
    for field, receptor in zip(values, receptors, strict=True):
        field[:] = footprint(winds, Receptor(*map(jnp.asarray, receptor)), *grid)
        field[field < _NEGLIGIBLE] = 0
    coords = {"sample": samples["id"].to_numpy(str), "time": centres, "lat": lats, "lon": lons}
    return xr.DataArray(values, coords, name="srs", attrs={"units": "m-3", "decay_applied": 0})


def plume_of(
    samples: pd.DataFrame, fields: xr.DataArray, release: Release, half_life: float = np.inf
) -> np.ndarray:
    """In mBq/m3."""
    at_site = fields.interp(lon=release.lon, lat=release.lat)
    times = release.start + pd.to_timedelta(np.linspace(0.005, 0.995, 100) * release.hours, "h")
    sensitivity = at_site.sel(time=times, method="nearest").transpose("sample", "time").values
    middle = (samples["start"] + (samples["stop"] - samples["start"]) / 2).to_numpy()
    age = ((middle[:, None] - times.to_numpy()) / np.timedelta64(1, "s")).clip(min=0)
    return 1e3 * release.amount * (sensitivity * 0.5 ** (age / half_life)).mean(1)


def measure(
    samples: pd.DataFrame,
    fields: xr.DataArray,
    release: Release | Sequence[Release],
    rng: np.random.Generator,
    *,
    scatter: float,
    half_life: float = np.inf,
) -> pd.DataFrame:
    """Add results in mBq/m3: the plume, with log-normal `scatter`, and the background."""
    releases = [release] if isinstance(release, Release) else release
    plume = sum(
        (plume_of(samples, fields, one, half_life) for one in releases), np.zeros(len(samples))
    )
    sigma = samples["background_sigma"].to_numpy()
    background = samples["background_mean"].to_numpy() * rng.lognormal(-(sigma**2) / 2, sigma)
    value = plume * rng.lognormal(0, scatter, plume.size) + background
    detected = value > samples["threshold"].to_numpy()
    return samples.assign(
        detected=detected,
        value=np.where(detected, value.round(3), np.nan),
        uncertainty=np.where(detected, (0.02 + 0.05 * value).round(3), np.nan),
        unit="mBq/m3",
    )
