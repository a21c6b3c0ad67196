"""A result's key figures: for programs, and in words for people."""

import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.report.spectrum_summary import spectrum_as_text, summarise_spectrum
from jaxrecon.report.text import aligned, warning_lines

_NAMES = {
    "lon": "Longitude (°E)",
    "lat": "Latitude (°N)",
    "start_h": "Start (UTC)",
    "stop_h": "Stop (UTC)",
    "duration_h": "Duration (h)",
    "log10_rate": "Rate ({unit}/s)",
    "log10_amount": "Amount ({unit})",
    "error_scale": "Transport error (ln units)",
    "model_bias": "Transport bias (factor)",
}


class Row(NamedTuple):
    name: str
    median: str
    interval: str


def summarise(result: xr.DataTree) -> dict[str, Any]:
    """The content of summary.json. Quantiles are at 2.5, 50 and 97.5 %."""
    if result.attrs.get("kind") == "spectrum":
        return summarise_spectrum(result)
    attrs, table = result.attrs, result["summary"].to_dataset()
    figures = ("log_evidence", "log_evidence_error", "information_gain", "ess")
    context = ("method", "time_origin", "amount_unit", "concentration_unit", "note")
    return {
        **{name: float(attrs[name]) for name in figures},
        "parameters": {
            str(name): {key: table[key].values[row].tolist() for key in ("mean", "sd", "quantiles")}
            for row, name in enumerate(table["parameter"].values)
        },
        "converged": bool(attrs["converged"]),
        "warnings": json.loads(attrs["warnings"]),
        **{name: attrs[name] for name in context if attrs.get(name)},
        **({"prior_bounds": json.loads(attrs["prior_bounds"])} if "prior_bounds" in attrs else {}),
    }


def label(result: xr.DataTree, name: str) -> str:
    return _NAMES.get(name, name).format(unit=result.attrs.get("amount_unit"))


def utc(result: xr.DataTree, hours: np.ndarray) -> pd.DatetimeIndex:
    origin = pd.Timestamp(result.attrs["time_origin"]).tz_localize(None)
    return pd.DatetimeIndex(origin + pd.to_timedelta(np.ravel(hours).astype(float), "h"))


def estimates(result: xr.DataTree) -> list[Row]:
    rows = []
    for name, figures in summarise(result)["parameters"].items():
        low, median, high = _in_words(result, name, figures["quantiles"])
        rows.append(
            Row(
                label(result, name), median, f"{low} to {high}" if figures["sd"] > 1e-9 else "known"
            )
        )
    return rows


def prior_ranges(result: xr.DataTree) -> dict[str, str]:
    replaced = json.loads(result.attrs["settings"])["priors"]
    ranges = {}
    for name, bounds in json.loads(result.attrs["prior_bounds"]).items():
        shape = replaced.get(name) or replaced.get(name.removeprefix("log10_"))
        words = " to ".join(dict.fromkeys(_in_words(result, name, bounds)))
        ranges[label(result, name)] = f"{shape}, within {words}" if shape else words
    return ranges


def evidence_line(result: xr.DataTree) -> str:
    attrs = result.attrs
    return (
        f"ln Z = {attrs['log_evidence']:.3f} ± {attrs['log_evidence_error']:.3f}; information gain "
        f"{attrs['information_gain']:.1f} nats; {attrs['ess']:,.0f} effective draws."
    )


def as_text(result: xr.DataTree) -> str:
    """The table for the terminal."""
    if result.attrs.get("kind") == "spectrum":
        return spectrum_as_text(result)
    priors = prior_ranges(result)
    rows = [("", "Median", "95 % interval", "Prior")]
    rows += [(*row, priors.get(row.name, "")) for row in estimates(result)]
    parts = [result.attrs["note"], aligned(rows), evidence_line(result), warning_lines(result)]
    return "\n\n".join(filter(None, parts))


def _in_words(result: xr.DataTree, name: str, values: list[float]) -> list[str]:
    if name in ("start_h", "stop_h"):
        return list(utc(result, np.array(values)).round("min").strftime("%Y-%m-%d %H:%M"))
    if name.startswith("log10_"):
        return [f"{10**value:.3g}" for value in values]
    spread = max(values) - min(values)
    decimals = int(np.clip(1 - np.floor(np.log10(spread)), 2, 6)) if spread else 2
    return [f"{value:.{decimals}f}" for value in values]
