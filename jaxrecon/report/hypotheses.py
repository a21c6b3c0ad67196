"""The tables of counts, sites and members: for programs, and in words for people."""

from typing import Any

import numpy as np
import xarray as xr

from jaxrecon.report.text import Table
from jaxrecon.report.wording import in_words, label

TITLES = {"counts": "Sources", "sites": "Site", "members": "Member"}
_NEEDED = ("log10_amount", "start_h")


def parameter_figures(table: xr.Dataset) -> dict[str, dict[str, Any]]:
    """Of a summary over `parameter`, less those that it lacks."""
    columns = {key: table[key].values for key in ("mean", "sd", "quantiles")}
    return {
        str(name): {key: values[row].tolist() for key, values in columns.items()}
        for row, name in enumerate(table["parameter"].values)
        if not np.isnan(columns["mean"][row])
    }


def hypothesis_figures(result: xr.DataTree, group: str) -> dict[str, dict[str, Any]]:
    """By name. ln Z is None where the evidence is zero."""
    table, dim = result[group].to_dataset(), group.removesuffix("s")
    keys = ("probability", "log_evidence", "log_evidence_error", "prior_probability")
    columns = {key: table[key].values for key in keys}
    return {
        str(name): {
            **{
                key: float(own[row]) if own[row] > -np.inf else None for key, own in columns.items()
            },
            "parameters": parameter_figures(table.isel({dim: row})),
        }
        for row, name in enumerate(table[dim].values)
    }


def hypotheses_in_words(result: xr.DataTree, group: str, *, intervals: bool = True) -> Table:
    """The most probable first; counts stay in order."""
    figures = list(hypothesis_figures(result, group).items())
    if group != "counts":
        figures.sort(key=lambda item: -item[1]["probability"])
    needed = _NEEDED[:1] if group == "counts" else _NEEDED

    def estimate(own: dict[str, Any], name: str) -> str:
        if name not in own["parameters"]:
            return ""
        low, median, high = in_words(result, name, own["parameters"][name]["quantiles"])
        if not intervals or low == high:
            return median
        year = median[:5] if name == "start_h" else ""
        return f"{median} ({low.removeprefix(year)} to {high.removeprefix(year)})"

    header = [TITLES[group], "Probability", "Prior", "ln Z", *(label(result, n) for n in needed)]
    return [header] + [
        [
            name,
            percentage(own["probability"], len(figures) - 1),
            percentage(own["prior_probability"], len(figures) - 1),
            "ruled out"
            if own["log_evidence"] is None
            else f"{own['log_evidence']:.2f} ± {own['log_evidence_error']:.3f}",
            *(estimate(own, parameter) for parameter in needed),
        ]
        for name, own in figures
    ]


def percentage(probability: float, rivals: int) -> str:
    if 0 < probability < 5e-4:
        return "under 0.1 %"
    return "over 99.9 %" if probability > 1 - 5e-4 and rivals else f"{100 * probability:.1f} %"
