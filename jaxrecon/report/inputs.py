"""Labelled inputs in words, for the terminal."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.report.text import aligned, first_rows

_MOST_LISTED = 20
_ASSUMED = {
    "coordinates_are": ("Coordinates", "rows give each cell's {}"),
    "first_index": ("First step", "is number {}"),
    "released": ("Released", "{} in each run"),
    "species": ("Species", "{}"),
    "layer_m": ("Release fills", "{} m above the ground"),
    "air_density": ("Air density", "{} kg/m3"),
    "regridded": ("Regridded", "{} fields, by the overlap of their steps"),
    "doubt": ("Warning", "{}"),
    "puff_model": ("Puffs", "{}"),
    "misplacement": ("Misplacement", "{} times that of a full transport model"),
}


def fields_in_words(labels: xr.Dataset) -> str:
    """From the coordinates and attributes of sensitivity fields."""
    attrs, time = labels.attrs, labels["time"].values
    half = (time[1] - time[0]) / 2
    rows = [
        ("Fields", f"{labels.sizes.get('sample', 0)} in {attrs['origin']}"),
        ("Made from", str(attrs.get("format", ""))),
        ("Grid", _grid(labels, "cell centres") if "lon" in labels.dims else "none: one known site"),
        ("Time", f"{_steps(time, 'steps')}, {_utc(time[0] - half)} to {_utc(time[-1] + half)}"),
    ]
    for name, (title, form) in _ASSUMED.items():
        if name in attrs and not (name == "regridded" and attrs[name] == 0):
            rows.append(
                (title, form.format(_plain(attrs[name], " to " if name == "layer_m" else ", ")))
            )
    decay = {0: "not included", 1: "included"}.get(attrs.get("decay_applied", -1))
    decay = decay or "not stated: give decay_applied if the source decays"
    if attrs.get("decay_applied") and "half_life" in attrs:
        decay += f", with a half-life of {_plain(attrs['half_life'])} s"
    return _pairs([*rows, ("Decay", decay)])


def each_field(labels: xr.Dataset, contents: list[tuple[int, float, tuple[int, ...]]]) -> str:
    """`contents` are each field's number of values above zero, its peak, and the peak's indices."""
    axes = [labels[dim].values for dim in ("time", "lat", "lon") if dim in labels.dims]
    table = _frame(labels, ["sample", "station", "station_lon", "station_lat", "start", "stop"])
    table = table.join(_frame(labels, ["known_from", "known_until"]), how="outer")
    table = table.rename(columns={"station_lon": "lon", "station_lat": "lat"}).reindex(
        range(len(contents))
    )
    table["values"] = [count for count, _, _ in contents]
    table["peak (m-3)"] = [peak for _, peak, _ in contents]
    for number, name in enumerate(["peak time", "peak lat", "peak lon"][: len(axes)]):
        places = pd.Series([axes[number][index[number]] for _, _, index in contents])
        table[name] = places.where(table["values"] > 0)
    return _table(table)


def samples_in_words(samples: xr.Dataset, fields: Iterable[str] | None = None) -> str:
    """`fields` are the labels of the fields that the samples are paired with."""
    summary = f"{samples.sizes['sample']} in {samples.attrs['origin']}"
    rows = [("Samples", summary)]
    if "detected" in samples:
        rows += [
            ("Detections", str(int(samples["detected"].sum()))),
            ("Unit", samples.attrs["unit"]),
        ]
    if "start_from_field" in samples:
        rows.append(("Starts", f"{int(samples['start_from_field'].sum())} are their fields' own"))
    columns = ["id", "station", "nuclide", "lon", "lat", "start", "stop", "detected", "value"]
    table = _frame(samples, [*columns, "uncertainty", "threshold"])
    table = table if fields is None else table.assign(field=list(fields))
    return f"{_pairs(rows)}\n\n{_table(table)}"


def sites_in_words(sites: xr.Dataset) -> str:
    table = _table(_frame(sites, ["site", "lon", "lat", "weight", "time"]))
    return f"Sites  {sites.sizes['site']} in {sites.attrs['origin']}\n\n{table}"


def winds_in_words(winds: xr.Dataset) -> str:
    time = winds["time"].values
    others = [dim for dim in winds.dims if dim not in ("time", "lat", "lon", "expver")]
    return _pairs(
        [
            ("Winds", f"{winds.attrs['variables']} in {winds.attrs['origin']}"),
            ("Unit", str(winds["u"].attrs.get("units", "not stated, so taken as m/s"))),
            ("Grid", _grid(winds, "nodes")),
            ("Time", f"{_steps(time, 'times at intervals')}, {_utc(time[0])} to {_utc(time[-1])}"),
            *[(str(dim), _plain(winds[dim].values)) for dim in others],
        ]
    )


def spectrum_in_words(spectrum: xr.DataArray) -> str:
    attrs = spectrum.attrs
    if "event" in spectrum.dims:
        size, energy = f"{spectrum.size:,} events", spectrum.values
    else:
        size = f"{int(spectrum.sum()):,} counts in {spectrum.size:,} channels"
        energy = spectrum["energy"].values if "energy" in spectrum.coords else None
    scale = "none" if energy is None else f"{energy.min():.6g} to {energy.max():.6g} keV"
    rows = [("Spectrum", f"{size} in {attrs['file']}"), ("Energy scale", scale)]
    rows += [
        (f"{kind.title()} time", f"{attrs[f'{kind}_time']:g} s")
        for kind in ("live", "real")
        if f"{kind}_time" in attrs
    ]
    return _pairs(rows + [("Warning", warning) for warning in json.loads(attrs["warnings"])])


def model_in_words(release: str, half_life: float | dict | None, model_error: float | None) -> str:
    lives = half_life.items() if isinstance(half_life, dict) else [("", half_life)]
    decay = ", ".join(f"{name} {life:g} s".strip() for name, life in lives if life)
    errors = "inferred" if model_error is None else f"{model_error:g} of each value"
    return _pairs(
        [("Release", release), ("Half-life to apply", decay or "none"), ("Transport error", errors)]
    )


def prior_in_words(
    bounds: Mapping[str, tuple[float, float]], start: np.datetime64, given: Iterable[str], unit: str
) -> str:
    """`given` names the bounds that the case states."""
    rows = []
    for name, ends in bounds.items():
        key = "time" if name == "start_h" else name.removeprefix("log10_")
        words = [f"{10**end:.3g}" if name.startswith("log10_") else f"{end:g}" for end in ends]
        if name == "start_h":
            words = [_utc(start + np.timedelta64(round(3600 * end), "s")) for end in ends]
        suffix = {"amount": f" {unit}", "rate": f" {unit}/s"}.get(key.split("_")[0], "")
        stated = any(key.startswith(own) for own in given)
        source = "" if stated else " (assumed, from the fields and the samples)"
        rows.append((f"Prior of {key}", " to ".join(dict.fromkeys(words)) + suffix + source))
    return _pairs(rows)


def efficiency_in_words(points: np.ndarray) -> str:
    return _table(pd.DataFrame(dict(zip(("keV", "efficiency", "sd"), points, strict=True))))


def _pairs(rows: list[tuple[str, str]]) -> str:
    return aligned([row for row in rows if row[1]] or [("", "")])


def _frame(data: xr.Dataset, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame({name: data[name].values for name in names if name in data.variables})


def _table(frame: pd.DataFrame) -> str:
    """Without the columns that are blank throughout."""
    frame = frame.loc[:, (frame.notna() & (frame.astype(object) != "")).any()]
    rows = [[_plain(cell) for cell in row] for row in frame.head(_MOST_LISTED).itertuples(False)]
    header = [str(name).replace("_", " ") for name in frame.columns]
    return first_rows([header, *rows], _MOST_LISTED, len(frame))


def _plain(value: Any, joint: str = ", ") -> str:
    if np.ndim(value):
        return joint.join(map(_plain, value))
    if pd.isna(value):
        return ""
    if isinstance(value, pd.Timestamp):
        return _utc(value.to_datetime64())
    return (
        f"{value:.6g}" if isinstance(value, float | np.floating) else " ".join(str(value).split())
    )


def _grid(data: xr.Dataset, nodes: str) -> str:
    lon, lat = data["lon"].values, data["lat"].values
    return (
        f"{lon.size} by {lat.size} {nodes}, every {lon[1] - lon[0]:.6g} by {lat[1] - lat[0]:.6g} "
        f"degrees, {lon[0]:g} to {lon[-1]:g} E and {lat[0]:g} to {lat[-1]:g} N"
    )


def _steps(time: np.ndarray, noun: str) -> str:
    return f"{time.size} {noun} of {(time[1] - time[0]) / np.timedelta64(1, 'h'):g} h"


def _utc(time: np.datetime64) -> str:
    return f"{time.astype('M8[m]')}Z"
