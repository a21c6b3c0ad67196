"""Which field belongs to which sample."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.io.axes import HOUR, degrees_apart, spacing
from jaxrecon.io.errors import listing
from jaxrecon.io.samples import refuse_samples

_SAME_PLACE = 0.1  # Degrees between a station in the table and in a field's file.


def pair(samples: xr.Dataset, labels: xr.Dataset) -> np.ndarray:
    """Each sample's field: by id, else by station and stop, and never by order."""
    index, origin = _by_id(samples["id"].values, labels), labels.attrs["origin"]
    if "stop" in labels:
        stops, slack = samples["stop"].values, _slack(labels)
        columns = [samples[name].values for name in ("station", "lon", "lat")]
        own = {name: _label(labels, name) for name in ("sample", "station", "stop")}
        own |= {name: _label(labels, name, np.nan) for name in ("station_lon", "station_lat")}
        for row in np.flatnonzero(index < 0):
            gap = abs(own["stop"] - stops[row])
            (near,) = np.nonzero(gap <= slack)
            timely = {name: values[near] for name, values in own.items()}
            near = near[_of_station(timely, *(column[row] for column in columns))]
            best = near[gap[near] == gap[near].min(initial=slack)]
            index[row] = best[0] if best.size == 1 else -1
        differs = (index >= 0) & (abs(own["stop"][index] - stops) > slack)
        refuse_samples(
            samples,
            differs,
            f"its field in {origin} stops at {own['stop'][index[differs.argmax()]].astype('M8[m]')}"
            ", which is not the sample's stop. Correct the id, the stop or the field's header.",
        )
    refuse_samples(
        samples,
        index < 0,
        f"no field in {origin} has this id, or alone has this station and stop (its labels: "
        f"{listing(filter(None, _label(labels, 'sample')), 3) or 'none'}). Add the field, correct "
        "the id, or remove the row.",
    )
    refuse_samples(
        samples,
        pd.DataFrame({"field": index, "nuclide": samples["nuclide"].values})
        .duplicated()
        .to_numpy(),
        f"it is paired with the same field in {origin} as an earlier row. Remove one, or correct "
        "its id.",
    )
    return index


def completed(samples: xr.Dataset, labels: xr.Dataset) -> xr.Dataset:
    """With the starts and places that the table leaves out, where the fields' files have them."""
    wanted = {"start": "start", "lon": "station_lon", "lat": "station_lat"}
    blank = {name: samples[name].isnull().values for name, own in wanted.items() if own in labels}
    if not any(rows.any() for rows in blank.values()):
        return samples
    index = pair(samples, labels)
    found = {name: labels[wanted[name]].values[index] for name in blank}
    if "start" in blank:
        blank["start"] &= found["start"] < samples["stop"].values
    filled = {name: np.where(rows, found[name], samples[name]) for name, rows in blank.items()}
    samples = samples.assign({name: ("sample", values) for name, values in filled.items()})
    if "start" in blank and blank["start"].any():
        samples["start_from_field"] = "sample", blank["start"]
    return samples


def mismatches(samples: xr.Dataset, labels: xr.Dataset) -> list[str]:
    """Warnings of fields, in the samples' order, that were computed for another place or period."""
    place = (_label(labels, name, np.nan) for name in ("station_lon", "station_lat"))
    differences = {"place": degrees_apart(samples["lon"].values, samples["lat"].values, *place) > 1}
    if "start" in labels and labels.attrs.get("format") != "SRM":  # Whose start may be wrong.
        start, stop = samples["start"].values, samples["stop"].values
        gap = abs(labels["start"].values - start)
        differences["start of collection"] = (gap > _slack(labels)) & (gap > (stop - start) / 5)
    return [
        f"The fields in {labels.attrs['origin']} were computed for another {what} than the table "
        f"gives: {listing(samples['place'].values[rows], 3)}. Check the ids, and the runs."
        for what, rows in differences.items()
        if rows.any()
    ]


def _slack(labels: xr.Dataset) -> np.timedelta64:
    """Backward runs start on whole hours or steps, and real collections do not."""
    return max(spacing(labels["time"].values) / 2, HOUR)


def _label(labels: xr.Dataset, name: str, blank: object = "") -> np.ndarray:
    size = labels.sizes.get("sample", 0)
    return labels[name].values if name in labels.coords else np.full(size, blank)


def _by_id(ids: np.ndarray, labels: xr.Dataset) -> np.ndarray:
    """The field's label, or else the name of a file or folder that holds just that field."""
    names = _label(labels, "sample")
    index = pd.Index(names).get_indexer(pd.Index(ids)) if all(names) else np.full(ids.size, -1)
    index[ids == ""] = -1
    if not ((index < 0) & (ids != "")).any():
        return index
    files = [Path(file) for file in _label(labels, "file")]
    others = [[file.name for file in files], [file.stem for file in files]]
    others += [[file.parent.name for file in files], [file.parent.parent.name for file in files]]
    for spellings in (names, *others):
        lower = pd.Series([name.lower() for name in spellings], dtype=str).drop_duplicates(
            keep=False
        )
        place = pd.Index(lower).get_indexer(pd.Index(np.char.lower(ids)))
        rows = (index < 0) & (ids != "") & (place >= 0)
        index[rows] = lower.index[place[rows]]
    return index


def _of_station(labels: dict[str, np.ndarray], station: str, lon: float, lat: float) -> np.ndarray:
    """FLEXPART and HYSPLIT store no station's code, but do store its place."""
    same = np.char.lower(labels["station"]) == station.lower()
    if station and same.any():
        return same
    word = re.compile(rf"(?<![^\W_]){re.escape(station)}(?![^\W_])", re.IGNORECASE)
    texts = map(" ".join, zip(labels["sample"], labels["station"], strict=True))
    named = np.array([bool(station and word.search(text)) for text in texts], bool)
    gap = degrees_apart(lon, lat, labels["station_lon"], labels["station_lat"])
    named &= ~(gap > 10 * _SAME_PLACE)
    return named if named.any() else gap < _SAME_PLACE
