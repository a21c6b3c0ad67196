"""A release through time: the posterior's rate, and the classical methods' series."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from jaxrecon.report.wording import label, utc

_COLOUR = "#2166ac"


def plot_release(result: xr.DataTree) -> Figure:
    """When the release began and ended, in UTC, and how much it let out."""
    draws = result["posterior"].to_dataset()
    figure = Figure(figsize=(9, 2.8))  # A fixed layout draws in half the time.
    figure.subplots_adjust(0.05, 0.22, 0.98, 0.97, 0.08)
    when, amount = figure.subplots(1, 2, width_ratios=(3, 2))
    for axes, start in ((when, ("start_h", "stop_h")), (amount, "log10_amount")):
        names = [name for name in map(str, draws) if name.startswith(start)]
        values = [draws[name].values.ravel() for name in names]
        edges = np.histogram_bin_edges(np.quantile(values or [0], [0.001, 0.999]), 60)
        places = utc(result, edges) if axes is when else 10.0**edges
        for name, own in zip(names, values, strict=True):
            words = label(result, name).rpartition(" (")[0].replace("$", r"\$")
            shares = np.histogram(own, edges)[0] / own.size
            axes.fill_between(places, np.append(shares, 0), step="post", alpha=0.55, label=words)
        axes.set(yticks=[], ylim=(0, None))
        if len(names) > 1:
            axes.legend(fontsize=8)
    _time_axis(when)
    when.set_ylabel("Probability")
    amount.set(xscale="log", xlabel=f"Amount ({result.attrs['amount_unit']})")
    wide = amount.get_xlim()[1] > 100 * amount.get_xlim()[0]
    amount.xaxis.set_major_locator(LogLocator(subs=(1,) if wide else (1, 3), numticks=5))
    amount.xaxis.set_minor_locator(NullLocator())
    amount.xaxis.set_major_formatter("{x:.3g}")
    return figure


def plot_profile(result: xr.DataTree) -> Figure:
    """The rate's mean, median and 95 % interval in each step."""
    profile = result["profile"].to_dataset()
    edges = utc(result, np.append(profile["start_h"].values, profile["stop_h"].values[-1]))
    low, median, high, mean = (
        np.append(values, values[-1])
        for values in (*profile["rate_quantiles"].values, profile["rate"].values)
    )
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(edges, low, high, step="post", color="#c6dbef", label="95 % interval")
    axes.step(edges, median, where="post", color=_COLOUR, label="Median")
    axes.step(edges, mean, where="post", color="k", lw=0.8, ls="--", label="Mean")
    axes.set(ylabel=f"Rate ({result.attrs['amount_unit']}/s)", ylim=(0, None), xmargin=0)
    _time_axis(axes)
    axes.legend(fontsize=9)
    return figure


def plot_classical_series(result: xr.DataTree) -> Figure:
    """Each step's best correlation (Eq. 1), and its release of least cost (Eq. 2)."""
    classical = result["classical"].to_dataset()
    times = utc(result, classical["hour"].values)
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    labels = {
        "correlation_by_step": "Highest R",
        "cost_amount_by_step": f"Least cost\n({result.attrs['amount_unit']} in a step)",
    }
    for axes, (name, words) in zip(figure.subplots(2, sharex=True), labels.items(), strict=True):
        axes.step(times, classical[name].values, where="mid", color="0.2")
        axes.set_ylabel(words)
    figure.axes[0].set_title("Not probabilities", size=10)
    _time_axis(figure.axes[1])
    return figure


def _time_axis(axes: Axes) -> None:
    axes.xaxis.set_major_locator(locator := AutoDateLocator())
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.set_xlabel("Time (UTC)")
