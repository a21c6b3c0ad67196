"""The labelled form that sensitivity fields take, whichever file they come from.

It is an array `srs(sample, time, lat, lon)` or `srs(sample, time)` in m^-3, on regular ascending
coordinates that are the centres of cells and steps. Its values may stay on disk until they are
indexed. The optional coordinates along `sample` are `PER_SAMPLE`.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.io.axes import check_sizes, edges_of, num_cells, on_regular_axis
from jaxrecon.io.errors import InputError, listing
from jaxrecon.io.units import is_per_cubic_metre

# By kind of value. Outside known_from and known_until (or its stop), a field was not computed.
PER_SAMPLE = {"station": "U", "file": "U", "station_lon": "fi", "station_lat": "fi"}
PER_SAMPLE |= dict.fromkeys(["start", "stop", "known_from", "known_until"], "M")
# The attributes that say how files were understood. Results and converted files keep them.
_ASSUMPTIONS = (
    *("format", "coordinates_are", "first_index", "released", "species", "layer_m"),
    *("air_density", "decay_applied", "half_life", "regridded", "puff_model"),
    *("misplacement", "doubt"),
)
LAYOUT = "srs(sample, time, lat, lon), or srs(sample, time) for a known site"
_ALIASES = {"latitude": "lat", "longitude": "lon"}


def assumptions_in(labels: xr.Dataset) -> dict[str, Any]:
    """As plain numbers, texts and lists."""
    attrs = labels.attrs
    return {name: np.asarray(attrs[name]).tolist() for name in _ASSUMPTIONS if name in attrs}


def known_span(labels: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """From and until when each field was computed."""
    edges = edges_of(labels["time"].values)
    begin, end = (np.full(labels.sizes.get("sample", 1), edge) for edge in edges[[0, -1]])
    return (
        np.fmax(begin, labels["known_from"].values) if "known_from" in labels else begin,
        np.fmin(end, labels["known_until"].values) if "known_until" in labels else end,
    )


def checked_fields(fields: xr.DataArray) -> xr.DataArray:
    """Check the labels and bring them into order, without reading any value."""
    origin = fields.attrs.get("origin", "the fields")
    fields = fields.rename({old: new for old, new in _ALIASES.items() if old in fields.dims})
    if set(fields.dims) not in ({"sample", "time"}, {"sample", "time", "lat", "lon"}):
        raise InputError(
            f"{origin}: srs has the dimensions {listing(fields.dims)}. Store {LAYOUT}."
        )
    sizes = fields.sizes
    check_sizes(origin, cells=num_cells(sizes), steps=sizes["time"], samples=sizes["sample"])
    if not is_per_cubic_metre(str(units := fields.attrs.get("units", ""))):
        raise InputError(
            f"{origin}: srs has the units {units!r}. Convert it to concentration per unit amount "
            "released, and set its attribute units to 'm-3'."
        )
    if np.ravel(fields.attrs.get("decay_applied", 0)).tolist() not in ([0], [1]):
        raise InputError(
            f"{origin}: the attribute decay_applied must be the number 0 or 1. Set it so."
        )
    for name, most in (("misplacement", 20), ("half_life", np.inf)):
        number = np.ravel(fields.attrs.get(name, 1))
        if name == "half_life" and not fields.attrs.get("decay_applied"):
            continue
        if not (number.size == 1 and number.dtype.kind in "fiu" and 0 < number[0] <= most):
            raise InputError(f"{origin}: the attribute {name} is {number}. Correct or remove it.")
    for dim in sorted(set(map(str, fields.dims)) - {"sample"}):
        fields = on_regular_axis(fields, dim, origin)
    return _with_checked_labels(fields, origin).assign_attrs(origin=origin)


def _with_checked_labels(fields: xr.DataArray, origin: str) -> xr.DataArray:
    for name in [name for name in PER_SAMPLE if name in fields.coords]:
        if fields[name].dims not in ((), ("sample",)):
            raise InputError(
                f"{origin}: {name} must have one value for each sample. Correct or remove it."
            )
        values = np.resize(fields[name].values, fields.sizes["sample"])
        if name in ("station", "file"):
            values = _texts(values)
        usable = values.dtype.kind in PER_SAMPLE[name]
        if name.startswith("known_") and not usable:
            raise InputError(f"{origin}: {name} holds no times. Store it as CF times.")
        fields = fields.drop_vars(name).assign_coords({name: ("sample", values)} if usable else {})
    if "sample" in fields.coords:
        names = _texts(fields["sample"].values)
        if (repeats := pd.Index(names).duplicated()).any():
            repeated = listing(names[repeats])
            raise InputError(
                f"{origin}: more than one field is labelled {repeated}. Keep one of each."
            )
        fields = fields.assign_coords(sample=names)
    return fields


def _texts(values: np.ndarray) -> np.ndarray:
    """Classic NetCDF holds them as bytes."""
    texts = [one.decode(errors="replace") if isinstance(one, bytes) else str(one) for one in values]
    return np.array([text.strip() for text in texts], str)
