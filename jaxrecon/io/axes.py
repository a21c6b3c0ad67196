"""Regular axes of time, latitude and longitude, and how long they may be."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.io.errors import InputError

SECOND, HOUR = np.timedelta64(1, "s"), np.timedelta64(3600, "s")
EARTH_RADIUS = 6_371_000.0
MAX_CELLS, MAX_STEPS, MAX_SAMPLES = 30_000_000, 1_000_000, 100_000
_LIMITS = {"cells": MAX_CELLS, "steps": MAX_STEPS, "samples": MAX_SAMPLES}


def check_sizes(origin: object, **sizes: float) -> None:
    """Refuse more `cells`, `steps` or `samples` than are supported."""
    for name, size in sizes.items():
        if not size <= _LIMITS[name]:
            raise InputError(
                f"{origin}: {size:,.0f} {name}, past the limit of {_LIMITS[name]:,}. If that is "
                f"no mistake in the file, write it again with fewer {name}."
            )


def num_cells(sizes: Mapping[Any, int]) -> int:
    return math.prod(sizes.get(name, 1) for name in ("lat", "lon"))


def spacing(centres: np.ndarray) -> Any:
    """The mean step, as a number or a duration."""
    return (centres[-1] - centres[0]) / (len(centres) - 1)


def edges_of(centres: np.ndarray) -> np.ndarray:
    step = spacing(centres)
    return np.append(centres - step / 2, centres[-1] + step / 2)


def ends_early(end: np.ndarray, stop: np.ndarray, step: np.timedelta64) -> np.ndarray:
    """Whether a field leaves out more of its collection than a rounded start of the run would."""
    return stop - end > min(step / 4, HOUR / 2)


def degrees_apart(lon: Any, lat: Any, other_lon: Any, other_lat: Any) -> Any:
    """Of a great circle, for places that are near each other."""
    east = ((lon - other_lon + 180) % 360 - 180) * np.cos(np.radians(lat))
    return np.hypot(east, lat - other_lat)


def utc(time: np.datetime64) -> str:
    return f"{time.astype('M8[m]')}Z"


def on_regular_axis(array: xr.DataArray, dim: str, origin: str) -> xr.DataArray:
    """In ascending order along "time", "lat" or "lon", without reading any value."""
    kinds, meaning = (
        ("M", "times in the standard calendar") if dim == "time" else ("fiu", "degrees")
    )
    values = array[dim].values
    if (
        dim not in array.coords
        or values.dtype.kind not in kinds
        or len(values) < 2
        or pd.isna(values).any()
        or (dim != "time" and not (abs(values) < 1000).all())
    ):
        raise InputError(f"{origin}: give {dim} a coordinate of two or more centres, as {meaning}.")
    values = values.astype("datetime64[ns]" if dim == "time" else float)
    order = np.argsort(values, kind="stable")
    values = values[order]
    if dim == "lon":
        order, values = _unwrap(order, values)
    step = spacing(values)
    if not (np.diff(values) > 0 * step).all() or (abs(np.diff(values) - step) > 0.02 * step).any():
        place = abs(np.diff(values) - np.median(np.diff(values))).argmax()
        raise InputError(
            f"{origin}: {dim} goes from {values[place]} to {values[place + 1]}, unlike its other "
            "steps. Put the fields on a regular axis without repeats."
        )
    if dim == "lat" and abs(values).max() > 90.001:
        raise InputError(
            f"{origin}: lat reaches {abs(values).max():g} degrees. Are lon and lat swapped?"
        )
    if not np.array_equal(order, np.arange(array.sizes[dim])):
        array = array.isel({dim: order})
    if dim != "time":  # So that one grid is the same in 32 and 64 bits.
        values = np.linspace(float(f"{values[0]:.7g}"), float(f"{values[-1]:.7g}"), len(values))
    return array.assign_coords({dim: values})


def circles_the_globe(lon: np.ndarray) -> bool:
    step = spacing(lon)
    return bool(abs(step * lon.size - 360) < 0.02 * step)


def _unwrap(order: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join a region that the dateline or Greenwich splits, and drop a repeated seam."""
    if lon.size > 2 and abs(lon[-1] - lon[0] - 360) < 1e-3:
        order, lon = order[:-1], lon[:-1]
    gaps = np.diff(lon)
    if gaps.max() > 1.5 * (lon[0] + 360 - lon[-1]):
        split = gaps.argmax() + 1
        lon = np.concatenate([lon[split:], lon[:split] + 360])
        return np.roll(order, -split), lon - 360 * (lon[-1] >= 360)
    return order, lon
