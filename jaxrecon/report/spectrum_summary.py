"""A spectrum's tables and key figures: for programs, and in words for people."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.report.text import Table, aligned, warning_lines

PEAK_COLUMNS = ["energy", "energy_sd", "area", "area_sd", "probability"]
LINE_COLUMNS = ["energy", "area", "area_sd", "upper_limit", "probability"]


def min_probability(result: xr.DataTree) -> float:
    return float(result.attrs.get("min_probability", 0.5))


def peak_table(result: xr.DataTree) -> pd.DataFrame:
    """The peaks that are probable enough to list."""
    table = _table(result, "peaks", PEAK_COLUMNS)
    return table.loc[table["probability"] >= min_probability(result)]


def line_table(result: xr.DataTree) -> pd.DataFrame:
    """Empty unless lines were named."""
    return _table(result, "lines", LINE_COLUMNS) if "lines" in result else pd.DataFrame()


def nuclide_table(result: xr.DataTree) -> pd.DataFrame:
    return _table(result, "nuclides", ["nuclide"]) if "nuclides" in result else pd.DataFrame()


def summarise_spectrum(result: xr.DataTree) -> dict[str, Any]:
    attrs = result.attrs
    return {
        "converged": bool(attrs["converged"]),
        "warnings": json.loads(attrs["warnings"]),
        **{name: attrs[name] for name in ("method", "file", "note") if attrs.get(name)},
        "energy_unit": attrs["energy_unit"],
        "energy_range": [float(end) for end in attrs["energy_range"]],
        **{
            name: _plain(attrs[name])
            for name in ("live_time", "real_time", "r_hat", "ess", "num_sweeps")
            if name in attrs
        },
        "min_probability": min_probability(result),
        **({"areas": attrs["areas"]} if "areas" in attrs else {}),
        **({"energy_scale": json.loads(attrs["energy_scale"])} if "energy_scale" in attrs else {}),
        **{
            name: [{key: _plain(value) for key, value in row.items()} for row in _rows(table)]
            for name, table in (
                ("peaks", peak_table(result)),
                ("lines", line_table(result)),
                ("nuclides", nuclide_table(result)),
            )
        },
    }


def place_label(result: xr.DataTree) -> str:
    unit = result.attrs["energy_unit"]
    return "Channel" if unit == "channel" else f"Energy ({unit})"


def peak_label(row: dict) -> str:
    """Its place and, for a line of a nuclide's own, whose it is."""
    return f"{row['energy']:.1f}" + (f" {row['nuclide']}" if row.get("origin") == "gamma" else "")


def headline(result: xr.DataTree) -> str:
    number, (low, high) = len(peak_table(result)), result.attrs["energy_range"]
    extent, unit = f"{low:.1f} to {high:.1f}", result.attrs["energy_unit"]
    return (
        f"{number or 'No'} peak{'s' * (number != 1)} with a probability of at least "
        f"{min_probability(result):g}, from "
        + (f"channel {extent}." if unit == "channel" else f"{extent} {unit}.")
    )


def scale_line(result: xr.DataTree) -> str:
    record = json.loads(result.attrs.get("energy_scale", "{}"))
    if "num_lines" not in record:
        unchecked = record.get("outcome") == "unchecked"
        return (
            "No convincing match with known lines checks the energy scale, so it is kept."
            * unchecked
        )
    lines = f"{record['num_lines']} lines, which scatter by {record['scatter']:.2f} keV"
    if record["outcome"] == "confirmed":
        return f"The energy scale is confirmed by {lines}."
    change = ""
    if "at" in record:
        verb = "would move" if record["outcome"] == "kept" else "moves"
        change = f" That {verb} the line at {record['at']:.0f} keV"
        change += f" by {record['largest_change']:+.2f} keV."
    if record["outcome"] == "kept":
        return f"The energy scale is kept, though another fits {lines}.{change}"
    terms = ",".join(f"{term:.8g}" for term in record["coefficients"])
    return f"The energy scale is {record['outcome']} from {lines}.{change} Its terms are {terms}."


def nuclide_line(result: xr.DataTree) -> str:
    groups: dict[str, list[str]] = {"Artificial": [], "Natural": []}
    for row in _rows(nuclide_table(result)):
        kind = "Natural" if row["kind"] == "natural" else "Artificial"
        groups[kind].append(f"{row['nuclide']} ({row['probability']:.2f})")
    return " ".join(
        f"{kind} nuclides: {', '.join(names)}." for kind, names in groups.items() if names
    )


def convergence_line(result: xr.DataTree) -> str:
    attrs = result.attrs
    outcome = "Converged within" if attrs["converged"] else "Not converged: the budget ended after"
    return (
        f"{outcome} {attrs['num_sweeps']:,} sweeps. The worst R-hat is {attrs['r_hat']:.3f} and "
        f"the least ESS is {attrs['ess']:,.0f}."
    )


def peaks_in_words(result: xr.DataTree, intervals: bool = True) -> Table:
    unit = result.attrs["energy_unit"].replace("channel", "channels")
    labelled = "origin" in result["peaks"] and any(result["peaks"].dataset["origin"].values)
    titles = {"energy": place_label(result), "area": "Area (counts)"}
    return _headed(
        [
            *([("Nuclide", _owner(row))] if labelled and intervals else []),
            *(cell for name in titles for cell in _cells(row, name, titles[name], intervals)),
            *_cells(row, "fwhm", f"FWHM ({unit})", interval=False),
            ("Probability", f"{row['probability']:.2f}"),
            ("R-hat", f"{row['r_hat']:.2f}"),
            ("ESS", f"{row['ess']:.0f}"),
            *([("Nuclide", _owner(row))] if labelled and not intervals else []),
            ("Note", row["note"]),
        ]
        for row in _rows(peak_table(result))
    )


def lines_in_words(result: xr.DataTree, intervals: bool = True) -> Table:
    return _headed(
        [
            (place_label(result), f"{row['energy']:.10g}"),
            *_cells(row, "area", "Area (counts)", intervals),
            ("95 % upper limit", f"{row['upper_limit']:.{_decimals(row, 'area')}f}"),
            ("Probability", f"{row['probability']:.2f}"),
        ]
        for row in _rows(line_table(result))
    )


def spectrum_as_text(result: xr.DataTree) -> str:
    lines = aligned(lines_in_words(result, intervals=False), str.rjust)
    parts = [
        result.attrs.get("note"),
        headline(result),
        aligned(peaks_in_words(result, intervals=False), str.rjust),
        lines and f"Named lines:\n{lines}",
        nuclide_line(result),
        scale_line(result),
        convergence_line(result),
        warning_lines(json.loads(result.attrs["warnings"])),
    ]
    return "\n\n".join(filter(None, parts))


def _table(result: xr.DataTree, group: str, first: list[str]) -> pd.DataFrame:
    columns = result[group].to_dataset()
    return pd.DataFrame({name: columns[name].values for name in [*first, *columns.data_vars]})


def _owner(row: dict) -> str:
    return ", ".join(filter(None, [row["nuclide"], row["origin"] != "gamma" and row["origin"]]))


def _rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.to_dict("records")


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _headed(rows: Iterable[list[tuple[str, str]]]) -> Table:
    """From each cell's title and text. Without rows there is no header either."""
    pairs = [list(zip(*row, strict=True)) for row in rows]
    return [titles for titles, _ in pairs[:1]] + [texts for _, texts in pairs]


def _cells(row: dict, name: str, title: str, interval: bool) -> list[tuple[str, str]]:
    mean, sd, low, high = (
        f"{row[name + suffix]:.{_decimals(row, name)}f}" for suffix in ("", "_sd", "_low", "_high")
    )
    cells = [(title, f"{mean} ± {sd}"), ("95 % interval", f"{low} to {high}")]
    return cells if interval else cells[:1]


def _decimals(row: dict, name: str) -> int:
    """Enough for two digits of the standard deviation."""
    sd = row[f"{name}_sd"]
    return int(np.clip(1 - np.floor(np.log10(sd)), 0, 4)) if sd > 0 else 2
