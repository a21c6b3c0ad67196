"""Marginals and pairs (the paper's Figures 3 and 4), and the fit to the samples."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from jaxrecon.report.ticks import plain_numbers
from jaxrecon.report.wording import label, utc

_SHOWN = ("lon", "lat", "start_h", "stop_h", "log10_amount")
_COLOUR = "#2166ac"


def plot_pairs(result: xr.DataTree) -> Figure:
    """Equal-weight draws, with the posterior means in black."""
    summary = result["summary"].to_dataset()
    free = summary["parameter"].values[summary["sd"].values > 1e-9].tolist()
    names = [name for name in _SHOWN if name in free]
    names += [name for name in free if name.startswith("log10_ratio")][:1]
    if "log10_amount_2" in free:
        wanted = ("lon_", "lat_") if "lon_2" in free else ("start_h_", "log10_amount_")
        names = [name for name in free if name[:-1] in wanted]
    names = names or free[:1]
    draws = [result["posterior"].to_dataset()[name].values.ravel() for name in names]
    means = summary["mean"].sel(parameter=names).values
    side = max(1.9 * len(names), 4)
    figure = Figure(figsize=(side, side))
    figure.subplots_adjust(0.8 / side, 0.7 / side, 0.98, 0.99, 0.08, 0.08)
    grid = figure.add_gridspec(len(names), len(names))
    for row, column in np.argwhere(np.tri(len(names))).tolist():
        axes = figure.add_subplot(grid[row, column])
        limits = [_limits(draws[index]) for index in (column, row)]
        if row == column:
            axes.hist(draws[row], 40, range=limits[0], color=_COLOUR, histtype="stepfilled")
            axes.axvline(means[row], color="k", ls="--", lw=1)
            axes.set_yticks([])
        else:
            axes.plot(draws[column], draws[row], ".", color=_COLOUR, ms=2, alpha=0.3, mew=0)
            axes.plot(means[column], means[row], "ko", ms=5)
            axes.set_ylim(*limits[1])
            axes.yaxis.set_major_locator(MaxNLocator(4))
        axes.set_xlim(*limits[0])
        axes.xaxis.set_major_locator(MaxNLocator(3))
        last, first = row == len(names) - 1, column == 0 and row > 0
        axes.tick_params(labelsize=8, labelbottom=bool(last), labelleft=bool(first))
        axes.set_xlabel(_axis_label(result, names[column]) * int(last), size=8)
        axes.set_ylabel(_axis_label(result, names[row]) * int(first), size=8)
    return figure


def plot_fit(result: xr.DataTree) -> Figure:
    """Measured against predicted, background included. Non-detections sit at their thresholds."""
    samples = result["observed_data"].to_dataset()
    detected = samples["detected"].values.astype(bool)
    measured = np.where(detected, samples["value"].values, samples["threshold"].values)
    floor = measured.min() / 10
    predicted = result["predicted"]["concentration"].values
    low, median, high = (predicted + samples["background_mean"].fillna(0).values).clip(min=floor)
    limits = (floor / 1.5, 2 * max(measured.max(), high.max()))

    figure = Figure(figsize=(6.5, 6))  # A fixed layout draws in half the time.
    axes = figure.add_axes((0.13, 0.09, 0.84, 0.89))
    diagonal = np.array(limits)
    axes.fill_between(
        diagonal, diagonal / 2, diagonal * 2, color="0.92", label="Within a factor of 2"
    )
    few = detected.size <= 300
    for rows, style, colour, name in (
        (~detected, "v", "0.45", "Below this threshold"),
        (detected, "o", _COLOUR, "Detected"),
    ):
        spread = np.array([median - low, high - median])[:, rows] if few else None
        axes.errorbar(
            median[rows], measured[rows], xerr=spread, fmt=style, color=colour, lw=0.7, label=name,
            ms=5 if few else 3, alpha=1 if few else 0.4,
        )  # fmt: skip
    if "checks" in result and (rows := np.asarray(result["checks"]["outlier"], bool)).any():
        axes.plot(
            median[rows],
            measured[rows],
            "o",
            mfc="none",
            mec="#b2182b",
            ms=10 if few else 5,
            label="Outlier",
        )
    unit = result.attrs["concentration_unit"]
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits, ylabel=f"Measured ({unit})")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(plain_numbers())
        axis.set_minor_locator(NullLocator())
    axes.set_xlabel(f"Predicted ({unit}); {floor:.2g} stands for anything less")
    axes.legend(loc="upper left", fontsize=9)
    return figure


def _limits(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(values, [0.001, 0.999])
    margin = 0.03 * (high - low) or 0.5
    return low - margin, high + margin


def _axis_label(result: xr.DataTree, name: str) -> str:
    words = label(result, name).replace("$", r"\$").replace(" at release", "")
    if name.startswith(("start_h", "stop_h")):
        origin = utc(result, np.zeros(1))[0]
        return words.replace(" (UTC)", f", hours after\n{origin:%Y-%m-%d %H:%M} UTC")
    return ("log₁₀ " if name.startswith("log10_") else "") + words
