"""A release through time: the posterior's rate, and the classical methods' series."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from jaxrecon.report.wording import utc

_COLOUR = "#2166ac"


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
