"""Fields as SRM files, in the dialect of HYSPLIT's con2srs."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from isal import igzip

from jaxrecon.io.axes import HOUR, edges_of, ends_early, spacing, utc
from jaxrecon.io.errors import InputError, refuse_rows
from jaxrecon.io.field_labels import known_span
from jaxrecon.io.fields import Fields
from jaxrecon.io.plume_sets import regridded

_ROWS_AT_ONCE = 100_000


def srm_writers(
    fields: Fields, progress: Callable[[str], object]
) -> dict[str, Callable[[Path], None]]:
    """By file name. Refuses fields that the format cannot hold."""
    labels = fields.labels
    origin = labels.attrs["origin"]
    if "lon" not in labels.dims:
        raise InputError(f"{origin}: fields for one site cannot be SRM files, which need a grid.")
    names = np.arange(1, fields.sizes["sample"] + 1).astype(str)
    names = labels["sample"].values if "sample" in labels.coords else names
    for name in ("stop", "station_lon", "station_lat"):
        refuse_rows(
            origin,
            names,
            pd.isna(labels[name].values) if name in labels else np.ones(names.size, bool),
            "an SRM header needs the sample's stop, lon and lat. Convert a case file whose sample "
            "table has them.",
        )
    step, stops = spacing(labels["time"].values), labels["stop"].values
    known_from, known_until = known_span(labels)
    early = ends_early(known_until, stops, step)
    refuse_rows(
        origin,
        names,
        early,
        f"its field ends at {utc(known_until[early.argmax()])}, before the sample does. An SRM "
        "file would make the rest zero, so keep it as NetCDF.",
    )
    ends = pd.DatetimeIndex(stops).ceil("h").to_numpy()
    counts = ((ends - known_from) / step + 1e-6).astype(int)
    refuse_rows(origin, names, counts < 1, "its field spans no whole step. Check its stop.")
    files = [re.sub(r'[/\\:*?"<>|\0]|^\.|^$', "_", name) + ".srm.gz" for name in names]
    repeated = pd.Index(np.char.lower(files)).duplicated()
    refuse_rows(origin, names, repeated, "another field would get the same file. Rename one.")

    def write(sample: int, path: Path) -> None:
        progress(f"Writing field {sample + 1} of {names.size}")
        edges = ends[sample] - step * np.arange(counts[sample], -1, -1)
        _write(fields, sample, labels.isel(sample=sample), edges, path)

    return {file: partial(write, sample) for sample, file in enumerate(files)}


def _write(fields: Fields, sample: int, labels: xr.Dataset, edges: np.ndarray, path: Path) -> None:
    """`labels` are the sample's own, and `edges` those of the file's steps."""
    stored, stop = edges_of(labels["time"].values), labels["stop"].values.ravel()[0]
    field = regridded(fields.read_sparse(sample), stored, edges, stop)
    entries = field[::-1].sorted_indices().tocoo()
    axes = labels["lat"].values, (labels["lon"].values + 180) % 360 - 180
    lats, lons = (np.array([f"{degrees:.7g}" for degrees in axis], object) for axis in axes)
    with igzip.IGzipFile(path, "wb", mtime=0) as file:
        file.write(
            f"{_header(labels, edges)} {lons[0]} {lats[0]} {lons.size} {lats.size}\n".encode()
        )
        for first in range(0, entries.nnz, _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            row, column = np.divmod(entries.col[part], lons.size)
            columns = lats[row], lons[column], entries.row[part] + 1, entries.data[part]
            text = "%s %s %d %.8E\n" * row.size % tuple(np.column_stack(columns).ravel())
            file.write(text.encode())


def _header(labels: xr.Dataset, edges: np.ndarray) -> str:
    end, step = pd.Timestamp(edges[-1]), (edges[1] - edges[0]) / HOUR
    start = pd.Timestamp(labels["start"].values.ravel()[0]) if "start" in labels else end
    start = end if pd.isna(start) else start.round("h")
    station = re.sub(r'["\\\s]+', " ", str(labels["station"].values) if "station" in labels else "")
    return (
        f"{float(labels['station_lon']):.4f} {float(labels['station_lat']):.4f} {start:%Y%m%d %H} "
        f"{end:%Y%m%d %H} 1.0E+00 {step * (edges.size - 1):.10g} {step:.10g} {step:.10g} "
        f'{spacing(labels["lon"].values):.7g} {spacing(labels["lat"].values):.7g} "{station}"'
    )
