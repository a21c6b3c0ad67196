"""A result's key figures: for programs, and in words for people."""

import json
import re
from typing import Any, NamedTuple

import xarray as xr

from jaxrecon.report import hypotheses
from jaxrecon.report.sample_table import outliers
from jaxrecon.report.spectrum_summary import spectrum_as_text, summarise_spectrum
from jaxrecon.report.text import aligned, first_rows, warning_lines
from jaxrecon.report.wording import in_words, label

_MOST_LISTED = 10  # In the terminal.


class Row(NamedTuple):
    name: str
    median: str
    interval: str
    map_source: str
    prior: str


def summarise(result: xr.DataTree) -> dict[str, Any]:
    """The content of summary.json. Quantiles are at 2.5, 50 and 97.5 %."""
    if result.attrs.get("kind") == "spectrum":
        return summarise_spectrum(result)
    attrs = result.attrs
    figures = ("log_evidence", "log_evidence_error", "information_gain", "ess")
    context = ("method", "time_origin", "amount_unit", "concentration_unit", "note")
    return {
        **{name: float(attrs[name]) for name in figures},
        "parameters": _parameters(result),
        "converged": bool(attrs["converged"]),
        "warnings": json.loads(attrs["warnings"]),
        **{name: attrs[name] for name in context if attrs.get(name)},
        **({"prior_bounds": json.loads(attrs["prior_bounds"])} if "prior_bounds" in attrs else {}),
        **{group: hypotheses.hypothesis_figures(result, group) for group in compared(result)},
        **({"outliers": outliers(result)} if "checks" in result else {}),
        **({"map_source": _map_source(result)} if "classical" in result else {}),
        **({"profile": _profile(result)} if "profile" in result else {}),
    }


def compared(result: xr.DataTree) -> list[str]:
    """The groups that hold tables of hypotheses."""
    return [group for group in hypotheses.TITLES if group in result]


def estimates(result: xr.DataTree) -> list[Row]:
    rows, peak = [], _map_source(result) if "classical" in result else {}
    known, priors = _parameters(result), _prior_ranges(result)
    for name, figures in known.items():
        low, median, high = in_words(result, name, figures["quantiles"])
        interval = f"{low} to {high}" if figures["sd"] > 1e-9 else "known"
        best = in_words(result, name, [peak[name]])[0] if name in peak else ""
        # Beside several sources, a name without a number is a total, which has no prior of its own.
        bounded = name[:-2] if re.search(r"_\d$", name) else "" if f"{name}_2" in known else name
        rows.append(Row(label(result, name), median, interval, best, priors.get(bounded, "")))
    return rows


def _prior_ranges(result: xr.DataTree) -> dict[str, str]:
    replaced = json.loads(result.attrs["settings"])["priors"]
    ranges = {}
    for name, bounds in json.loads(result.attrs["prior_bounds"]).items():
        shape = replaced.get(name) or replaced.get(name.removeprefix("log10_"))
        words = " to ".join(dict.fromkeys(in_words(result, name, bounds)))
        ranges[name] = f"{shape}, within {words}" if shape else words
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
    ending = [evidence_line(result), warning_lines(json.loads(result.attrs["warnings"]))]
    if result.attrs.get("kind") != "source":  # From `anneal`.
        return "\n\n".join(filter(None, ending))
    rows = [("", "Median", "95 % interval", "MAP", "Prior"), *estimates(result)]
    parts = [result.attrs["note"]]
    for group in compared(result):
        table = hypotheses.hypotheses_in_words(result, group, intervals=False)
        parts.append(first_rows(table, _MOST_LISTED, len(table) - 1))
    if "classical" not in result:
        rows = [row[:3] + row[4:] for row in rows]
    parts += ["\n".join(filter(None, [scope(result), aligned(rows)]))]
    return "\n\n".join(filter(None, parts + ending))


def scope(result: xr.DataTree) -> str:
    """Which hypothesis the estimates are of, where several were weighed."""
    words = {
        "counts": "for the most probable number of sources",
        "sites": "for a source anywhere in the prior",
        "members": "averaged over the members",
    }
    parts = [words[group] for group in compared(result)]
    return f"Estimates {', '.join(parts)}:" if parts else ""


def _parameters(result: xr.DataTree) -> dict[str, dict[str, Any]]:
    return hypotheses.parameter_figures(result["summary"].to_dataset())


def _map_source(result: xr.DataTree) -> dict[str, float]:
    return result["classical"].to_dataset()["map_source"].to_series().to_dict()


def _profile(result: xr.DataTree) -> dict[str, list]:
    profile = result["profile"].to_dataset()
    return {str(name): array.values.tolist() for name, array in profile.data_vars.items()}
