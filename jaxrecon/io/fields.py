"""The labelled form that sensitivity fields take, whichever file they come from.

It is an array `srs(sample, time, lat, lon)` or `srs(sample, time)` in m^-3, on regular ascending
coordinates that are the centres of cells and steps. Its values may stay on disk until they are
indexed. Optional coordinates along `sample` are `station` and `stop` (to pair it with a sample),
`known_from` (the time before which it was not computed) and `file`.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.io.errors import InputError, listing, reading
from jaxrecon.io.units import is_per_cubic_metre

_ALIASES = {"latitude": "lat", "longitude": "lon"}
_PER_SAMPLE = ("station", "stop", "known_from")
_LAYOUT = "srs(sample, time, lat, lon), or srs(sample, time) for a known site"


def open_netcdf_fields(path: Path) -> xr.DataArray:
    with reading(path, "sensitivity NetCDF file"), xr.open_dataset(path, cache=False) as dataset:
        if "srs" not in dataset:
            raise InputError(f"{path}: no variable srs among {listing(dataset)}. Store {_LAYOUT}.")
        fields = dataset.set_coords([name for name in _PER_SAMPLE if name in dataset])["srs"]
        if "time" in dataset and (name := dataset["time"].attrs.get("bounds")) in dataset:
            fields = fields.assign_coords(time=dataset[name].mean([dataset[name].dims[1]]).values)
        fields.attrs = dataset.attrs | fields.attrs | {"origin": str(path)}
        fields.set_close(dataset.close)
        return fields


def checked_fields(fields: xr.DataArray) -> xr.DataArray:
    """Check the labels and bring them into order, without reading any value."""
    origin = fields.attrs.get("origin", "the fields")
    fields = fields.rename({old: new for old, new in _ALIASES.items() if old in fields.dims})
    if set(fields.dims) not in ({"sample", "time"}, {"sample", "time", "lat", "lon"}):
        raise InputError(
            f"{origin}: srs has the dimensions {listing(fields.dims)}. Store {_LAYOUT}."
        )
    if not is_per_cubic_metre(str(units := fields.attrs.get("units", ""))):
        raise InputError(
            f"{origin}: srs has the units {units!r}. Convert it to concentration per unit amount "
            "released, and set its attribute units to 'm-3'."
        )
    if fields.attrs.get("decay_applied", 0) not in (0, 1):
        raise InputError(
            f"{origin}: the attribute decay_applied must be the number 0 or 1. Set it so."
        )
    for dim in sorted(set(map(str, fields.dims)) - {"sample"}):
        fields = _regular(fields, dim, origin)
    for name in set(_PER_SAMPLE) & set(fields.coords):
        if fields[name].dims not in ((), ("sample",)):
            raise InputError(
                f"{origin}: {name} must have one value for each sample. Correct or remove it."
            )
        fields = fields.assign_coords(
            {name: ("sample", np.resize(fields[name].values, fields.sizes["sample"]))}
        )
    for name in ("sample", "station"):
        if name in fields.coords:
            fields = fields.assign_coords(
                {name: ("sample", np.char.strip(fields[name].values.astype(str)))}
            )
    if (
        "sample" in fields.coords
        and (repeats := pd.Index(fields["sample"].values).duplicated()).any()
    ):
        repeated = listing(fields["sample"].values[repeats])
        raise InputError(f"{origin}: more than one field is labelled {repeated}. Keep one of each.")
    return fields.assign_attrs(origin=origin)


def spacing(centres: np.ndarray) -> Any:
    """The mean step, as a number or a duration."""
    return (centres[-1] - centres[0]) / (len(centres) - 1)


def _regular(fields: xr.DataArray, dim: str, origin: str) -> xr.DataArray:
    kinds, meaning = (
        ("M", "times in the standard calendar") if dim == "time" else ("fiu", "degrees")
    )
    values = fields[dim].values
    if (
        dim not in fields.coords
        or values.dtype.kind not in kinds
        or len(values) < 2
        or pd.isna(values).any()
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
    if not np.array_equal(order, np.arange(fields.sizes[dim])):
        fields = fields.isel({dim: order})
    if dim != "time":  # So that one grid is the same in 32 and 64 bits.
        values = np.linspace(float(f"{values[0]:.7g}"), float(f"{values[-1]:.7g}"), len(values))
    return fields.assign_coords({dim: values})


def _unwrap(order: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join a region that the dateline or Greenwich splits, and drop a repeated seam."""
    if abs(lon[-1] - lon[0] - 360) < 1e-3:
        order, lon = order[:-1], lon[:-1]
    gaps = np.diff(lon)
    if gaps.size and gaps.max() > 1.5 * (lon[0] + 360 - lon[-1]):
        split = gaps.argmax() + 1
        lon = np.concatenate([lon[split:], lon[:split] + 360])
        return np.roll(order, -split), lon - 360 * (lon[-1] >= 360)
    return order, lon
