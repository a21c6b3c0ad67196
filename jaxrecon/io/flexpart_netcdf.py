"""FLEXPART's NetCDF output."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import xarray as xr
from isal import isal_zlib

from jaxrecon.io.axes import check_sizes, spacing
from jaxrecon.io.errors import InputError, listing
from jaxrecon.io.fields import SLAB_VALUES
from jaxrecon.io.flexpart import Release, Run, check_timing
from jaxrecon.io.netcdf import open_netcdf, reading_netcdf
from jaxrecon.io.plumes import Cells, chosen_species
from jaxrecon.io.records import text_of
from jaxrecon.io.times import checked_time

_KIND = "FLEXPART NetCDF file"
_DIMS = ("nageclass", "pointspec", "time", "height", "latitude", "longitude")
_RELEASE = ("RELSTART", "RELEND", "RELLNG1", "RELLNG2", "RELLAT1", "RELLAT2")
_SETTINGS = ("loutstep", "loutaver", "ind_source", "ind_receptor")


def read_netcdf_run(path: Path, *, species: str | int | None) -> Run:
    with _open(path) as dataset, reading_netcdf(path, _KIND):
        attrs = {name.lower(): value for name, value in dataset.attrs.items()}
        backward = int(attrs.get("ldirect", -1)) < 0
        step, averaging, *units = (int(attrs.get(name, 1)) for name in _SETTINGS)
        step = check_timing(path, step, averaging, backward=backward)
        variables = sorted(str(name) for name in dataset if re.fullmatch(r"spec\d+_mr", str(name)))
        _check_layout(path, dataset, variables, attrs)
        names = [str(dataset[name].attrs.get("long_name", name)).strip() for name in variables]
        number = chosen_species(path, names, species)
        variable = variables[number]
        direct = _inflatable(path, variable, dataset[variable].dims)
        found: dict[str, Any] = {"format": "FLEXPART NetCDF", "species": names[number]}
        if (decay := dataset[variable].attrs.get("decay")) is not None:
            found["decay_applied"] = int(decay > 0)
            found |= {"half_life": math.log(2) / float(decay)} if decay > 0 else {}
        tops = dataset["height"].values.astype(float)
        end = _end(path, dataset)
        return Run(
            name=path.stem,
            path=path,
            files=[path],
            end=end,
            step=step,
            stamps=dataset["time"].values.astype(np.int64),
            cells=_cells(path, dataset),
            tops=tops[:1] if attrs.get("surf_only") or attrs.get("sfc_only") else tops,
            releases=_releases(dataset),
            num_fields=dataset.sizes["pointspec"],
            units=(units[0], units[1]),
            oldest=int(dataset["LAGE"].values.max()) if "LAGE" in dataset else 10**9,
            attrs=found,
            residence=partial(_inflated if direct else _rewritten, path, variable),
        )


def _open(path: Path) -> xr.Dataset:
    return open_netcdf(path, _KIND, decode_times=False)


def _check_layout(path: Path, dataset: xr.Dataset, variables: list[str], attrs: dict) -> None:
    missing = [name for name in (*_DIMS[2:], *_RELEASE) if name not in dataset.variables]
    missing += [name for name in ("ldirect", *_SETTINGS) if name not in attrs]
    if not variables or any(set(dataset[name].dims) != set(_DIMS) for name in variables):
        missing.insert(0, f"spec001_mr({', '.join(_DIMS)})")
    if missing:
        raise InputError(
            f"{path}: it lacks {listing(missing)}. Give FLEXPART's own output on longitude and "
            "latitude, not that of FLEXPART-WRF or -COSMO, or convert it to sensitivity NetCDF."
        )
    sizes = dataset.sizes
    per_step = math.prod(sizes[dim] for dim in ("latitude", "longitude"))
    check_sizes(path, cells=per_step, samples=max(sizes["pointspec"], dataset["RELEND"].size))
    if per_step * sizes["height"] * sizes["nageclass"] > 500_000_000:
        raise InputError(f"{path}: over 5e8 cells in all its layers and age classes. Write fewer.")


def _end(path: Path, dataset: xr.Dataset) -> np.datetime64:
    since = re.fullmatch(r"seconds since (.+)", str(dataset["time"].attrs.get("units")).strip())
    if since is None or (dataset["time"].values > 0).any():
        raise InputError(
            f"{path}: time is not in seconds back from the end of the run, so the file has been "
            "rewritten. Give it as FLEXPART wrote it."
        )
    origin: datetime = pd.to_datetime(since[1], format="ISO8601").to_pydatetime()
    return checked_time(path, origin.replace(tzinfo=None))


def _cells(path: Path, dataset: xr.Dataset) -> Cells:
    lon, lat = (dataset[name].values.astype(float) for name in ("longitude", "latitude"))
    dx, dy = (
        float(dataset.attrs.get(name, spacing(axis) if axis.size > 1 else 0))
        for name, axis in (("dxout", lon), ("dyout", lat))
    )
    cells = Cells(lon[0], lat[0], dx, dy, lon.size, lat.size).checked(path)
    if not (abs(cells.lon - lon).max() < 0.02 * dx and abs(cells.lat - lat).max() < 0.02 * dy):
        raise InputError(
            f"{path}: its coordinates do not rise in steps of dxout and dyout, so the file has "
            "been rewritten. Give it as FLEXPART wrote it."
        )
    return cells


def _releases(dataset: xr.Dataset) -> list[Release]:
    start, stop, west, east, south, north = (dataset[name].values.tolist() for name in _RELEASE)
    names = dataset["RELCOM"].values.tolist() if "RELCOM" in dataset else [""] * len(start)
    names = [text_of(name if isinstance(name, bytes) else str(name).encode()) for name in names]
    lon, lat = ((np.add(*ends) / 2).round(4).tolist() for ends in ((west, east), (south, north)))
    return [Release(*one) for one in zip(names, start, stop, lon, lat, strict=True)]


def _inflatable(path: Path, name: str, dims: tuple) -> bool:
    """Whether each step is one deflated chunk, as FLEXPART writes it."""
    if dims != _DIMS or not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        stored: Any = file[name]
        plain = stored.id.get_create_plist().get_nfilters() == 1 and stored.compression == "gzip"
        whole = stored.chunks == (1, 1, 1, *stored.shape[3:])
        return plain and whole and stored.dtype == "<f4" and "scale_factor" not in stored.attrs


def _inflated(
    path: Path, name: str, release: int, steps: np.ndarray, layers: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Five times as fast as HDF5 itself, which also keeps to one core."""
    with reading_netcdf(path, _KIND), h5py.File(path) as file:
        stored: Any = file[name]
        num_ages, _, _, *shape = stored.shape
        size = 4 * math.prod(shape)
        for step in steps:
            ages = []
            for age in range(num_ages):
                unfiltered, content = stored.id.read_direct_chunk((age, release, step, 0, 0, 0))
                if not unfiltered:
                    content = isal_zlib.decompressobj().decompress(content, size + 1)
                ages.append(np.frombuffer(content, "<f4").reshape(shape)[_span(layers)])
            yield _entries(ages[0] if num_ages == 1 else np.array(ages))


def _rewritten(
    path: Path, name: str, release: int, steps: np.ndarray, layers: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """In any layout that another program has given it."""
    with _open(path) as dataset, reading_netcdf(path, _KIND):
        seconds = dataset[name].variable.isel(pointspec=release, height=_span(layers))
        size = max(SLAB_VALUES * seconds.sizes["time"] // seconds.size, 1)
        for part in np.split(steps, range(size, steps.size, size)):
            slab = seconds.isel(time=slice(part.min(), part.max() + 1)).load()
            values = slab.transpose("time", ..., "latitude", "longitude").values
            yield from (_entries(values[step]) for step in part - part.min())


def _span(layers: np.ndarray) -> slice:
    return slice(layers.argmax(), layers.argmax() + layers.sum())


def _entries(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    place = np.flatnonzero(values != 0)
    return place % math.prod(values.shape[-2:]), values.ravel()[place]
