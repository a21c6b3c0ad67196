"""One layer of gridded wind, from NetCDF under the names of ERA5, CF and other reanalyses."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from jaxrecon.io.axes import check_sizes, num_cells, on_regular_axis
from jaxrecon.io.errors import InputError, Unstated, listing
from jaxrecon.io.netcdf import open_netcdf, reading_netcdf
from jaxrecon.io.units import speed_factor

MAX_WIND_VALUES = 500_000_000  # Of each component, in the period that is needed.
_KIND = "file of winds"
_FASTEST = 200.0  # m/s
# From the best stand-in for a mixed layer's mean to the worst.
_NAMES = ("u", "ua", "uwnd", "ugrd", "u_wind", "u100", "u100m", "u10", "u10m", "uas")
_AXES = {
    "time": ("time", "valid_time", "t"),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "longitude"),
}


def read_winds(path: Path | str, level: float | Sequence[float] = ()) -> xr.Dataset:
    """Open a NetCDF file of winds. See `checked_winds` for what it returns."""
    with open_netcdf(Path(path), _KIND) as dataset, reading_netcdf(path, _KIND):
        winds = checked_winds(dataset.assign_attrs(origin=str(path)), level)
        winds.set_close(dataset.close)
        return winds


def checked_winds(dataset: xr.Dataset, level: float | Sequence[float] = ()) -> xr.Dataset:
    """`u` and `v` on regular ascending `time`, `lat` and `lon`, whose values are not read yet.

    Of several levels, only those in `level` are kept, and `wind_values` takes their mean.
    """
    origin = dataset.attrs.get("origin", "the winds")
    names = _component_names(dataset, origin)
    components = [_on_axes(dataset[name], origin) for name in names]
    if components[0].sizes != components[1].sizes:
        raise InputError(f"{origin}: {' and '.join(names)} are on different grids. Give one grid.")
    components = [_at_levels(one, np.ravel(level), origin) for one in components]
    for name, one in zip(names, components, strict=True):
        if speed_factor(units := str(one.attrs.get("units", "m/s"))) is None:
            raise InputError(f"{origin}: {name} has the units {units!r}. Convert it to m/s.")
    attrs = {"origin": origin, "variables": dataset.attrs.get("variables", ", ".join(names))}
    return xr.Dataset(dict(zip("uv", components, strict=True)), attrs=attrs)


def wind_values(winds: xr.Dataset, name: str) -> np.ndarray:
    """`u` or `v` in m/s, over (time, lat, lon)."""
    array, origin = winds[name].transpose("time", "lat", "lon", ...), winds.attrs["origin"]
    if array.size > MAX_WIND_VALUES:
        raise InputError(
            f"{origin}: {array.size:,} values of each component are needed, past the limit of "
            f"{MAX_WIND_VALUES:,}. Crop or coarsen the winds, or take fewer samples at a time."
        )
    values = np.empty(array.shape[:3], np.float32)
    factor = speed_factor(str(array.attrs.get("units", "m/s"))) or 1.0
    size = max(10_000_000 * len(values) // array.size, 1)
    for first in range(0, len(values), size):
        with reading_netcdf(origin, _KIND):
            part = array[first : first + size].compute().astype(np.float32)
            # ERA5 keeps its final and its preliminary data apart, each blank where the other is.
            part = part.max("expver") if "expver" in part.dims else part
            part = part.mean(part.dims[3:], skipna=False) * factor
        if (bad := ~(abs(part.values) < _FASTEST)).any():
            place = part[np.unravel_index(bad.argmax(), bad.shape)]
            raise InputError(
                f"{origin}, {place['time'].values.astype('M8[m]')} at {float(place['lon']):g} E, "
                f"{float(place['lat']):g} N: {name} is {float(place):g} m/s. Fill the gaps, or "
                "take a level that is above the ground everywhere."
            )
        values[first : first + size] = part.values
    return values


def _component_names(dataset: xr.Dataset, origin: str) -> list[str]:
    lower = {str(name).lower(): str(name) for name in dataset}
    for name in _NAMES:
        if name in lower and (northward := name.replace("u", "v", 1)) in lower:
            return [lower[name], lower[northward]]
    standard = [
        [
            str(name)
            for name in dataset
            if wanted in (name, dataset[name].attrs.get("standard_name"))
        ]
        for wanted in ("eastward_wind", "northward_wind")
    ]
    if [len(names) for names in standard] != [1, 1]:
        raise InputError(
            f"{origin}: no one pair of winds among {listing(dataset, 10)}. Name them u and v, or "
            "give them the standard names eastward_wind and northward_wind."
        )
    return [names[0] for names in standard]


def _on_axes(array: xr.DataArray, origin: str) -> xr.DataArray:
    for axis, spellings in _AXES.items():
        found = [
            dim
            for dim in array.dims
            if re.sub(r"_?\d+$", "", str(dim).lower()) in spellings
            or array[dim].attrs.get("standard_name") in spellings
        ]
        if len(found) != 1:
            raise InputError(
                f"{origin}: {array.name} has the dimensions {listing(array.dims)}, and needs one "
                f"of {axis}. Give winds on a regular grid of time, latitude and longitude."
            )
        if found[0] != axis:
            array = array.drop_vars(axis, errors="ignore").rename({found[0]: axis})
    check_sizes(origin, cells=num_cells(array.sizes), steps=array.sizes["time"])
    array = array.drop_vars([name for name in array.coords if name not in array.dims])
    for axis in _AXES:
        array = on_regular_axis(array, axis, origin)
    return array


def _at_levels(array: xr.DataArray, levels: np.ndarray, origin: str) -> xr.DataArray:
    others = [dim for dim in array.dims if dim not in (*_AXES, "expver")]
    several = [dim for dim in others if array.sizes[dim] > 1]
    if len(several) > 1:
        raise InputError(
            f"{origin}: {array.name} varies over {listing(several)}. Keep one of these dimensions."
        )
    if levels.size and not others:
        raise InputError(f"{origin}: {array.name} has no levels to choose from. Leave level out.")
    if not (several or levels.size):
        return array
    dim = (several or others)[-1]
    values = array[dim].values
    matches = (
        np.isclose(values[:, None], levels) if values.dtype.kind in "fiu" else np.zeros((1, 1))
    )
    if array.attrs.get("levels_chosen") and not levels.size:
        return array
    if not (levels.size and matches.any(0).all()):
        raise Unstated(
            f"{origin}: {array.name} has {dim} at {listing(values, 40)}. Choose those within the "
            "mixed layer, whose mean is taken, with --level.",
            "level",
            values.tolist(),
        )
    return array.isel({dim: np.flatnonzero(matches.any(1))}).assign_attrs(levels_chosen=1)
