"""Counts, background and peaks in the colours of the paper's Figures 1 and 2."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from scipy.special import kl_div

from jaxrecon.report.spectrum_summary import line_table, peak_label, peak_table, place_label
from jaxrecon.report.ticks import plain_numbers

_GREEN, _RED, _BLUE, _ORANGE = "#41ab5d", "#d7191c", "#2166ac", "#f5a742"
_PANEL_FWHMS, _OVERLAP_FWHMS, _MAX_PANELS = 200, 5, 6
_WIDTH, _TOP, _GAP = 11, 0.4, 0.55  # Inches. A fixed layout draws in half the time.


def _num_panels(result: xr.DataTree) -> int:
    """How many it takes for single peaks to be seen."""
    return int(np.clip(np.ceil(_fwhms(result)[-1] / _PANEL_FWHMS), 1, _MAX_PANELS))


def plot_spectrum(result: xr.DataTree, panels: int | None = None) -> Figure:
    """The fit above its residuals, in `panels` parts: by default enough to label each peak.

    Orange residuals are without the allowance for errors of shape.
    """
    panels = panels or _num_panels(result)
    curves = result["curves"].to_dataset().assign(result["observed_data"].to_dataset())
    fwhms, labelled = _fwhms(result), panels >= _num_panels(result)
    cuts = np.linspace(0, fwhms[-1], panels + 1)
    figure, rows = _stack(result, panels, (3.6, 0.9) if panels == 1 else (2.3, 0.6))
    peaks, lines = peak_table(result), line_table(result)
    for (start, end), (above, below) in zip(pairwise(cuts), rows, strict=True):
        part = curves.isel(
            channel=(fwhms > start - _OVERLAP_FWHMS) & (fwhms < end + _OVERLAP_FWHMS)
        )
        _draw_fit(above, part, headroom=0.3 if labelled else 0.08)
        _draw_residuals(below, part)
        _mark_peaks(above, part, peaks, labelled)
        named = np.asarray(lines.get("energy", []))
        if named.size:
            low, high = above.get_ylim()
            above.vlines(named, low, high, _BLUE, ":", label="Named line", lw=1)
    _legend(figure, rows[0][0])
    return figure


def plot_deconvolved(result: xr.DataTree) -> Figure:
    """The peaks' mean and the background's median, each with its 95 % band."""
    curves = result["curves"].to_dataset()
    energy, mean = curves["energy"].values, curves["deconvolved_peaks_mean"].values
    figure, [(above, below)] = _stack(result, 1, (2.2, 2.2))
    low, _, high = curves["deconvolved_peaks"].values
    used, seen = high > 0, mean > 0.1
    above.vlines(energy[used], low[used], high[used], "#f6b9b0", label="95 % band", lw=3)
    above.vlines(energy[seen], 0, mean[seen], _RED, label="Deconvolved peaks", lw=0.7)
    _scale(above, 0, max(high.max(), mean.max()))
    background = curves["deconvolved_background"].values
    _draw_background(below, energy, background, "Deconvolved background")
    _scale(below, background.min(), background.max())
    below.set_xlim(_ends(energy))
    _legend(figure, above, below)
    return figure


def residuals(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Signed roots of the Poisson deviance. Unlike Pearson's, they stay modest at few counts."""
    deviance = 2 * kl_div(counts, np.maximum(expected, 1e-9))
    return np.sign(counts - expected) * np.sqrt(np.maximum(deviance, 0))


def _fwhms(result: xr.DataTree) -> np.ndarray:
    curves = result["curves"].to_dataset()
    return np.cumsum(np.gradient(curves["energy"].values) / curves["fwhm"].values)


def fitted_counts(curves: xr.Dataset) -> np.ndarray:
    return curves["background"].values[1] + curves["peaks"].values


def _ends(energy: np.ndarray) -> tuple[float, float]:
    return 1.5 * energy[0] - energy[1] / 2, 1.5 * energy[-1] - energy[-2] / 2


def _stack(
    result: xr.DataTree, panels: int, heights: tuple[float, float]
) -> tuple[Figure, list[tuple[Axes, Axes]]]:
    pitch = sum(heights) + _GAP
    height = _TOP + panels * pitch
    figure, rows = Figure(figsize=(_WIDTH, height)), []
    for row in range(panels):
        top = 1 - (_TOP + row * pitch) / height
        place = {"left": 0.075, "right": 0.98, "top": top, "bottom": top - sum(heights) / height}
        above, below = figure.subplots(
            2, sharex=True, height_ratios=heights, gridspec_kw={**place, "hspace": 0.06}
        )
        below.set_xlabel(place_label(result), size=9)
        for axes in (above, below):
            axes.tick_params(labelsize=9)
        above.tick_params(bottom=False)
        rows.append((above, below))
    return figure, rows


def _legend(figure: Figure, *panels: Axes) -> None:
    handles = [handle for axes in panels for handle in axes.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="upper center", ncols=6, frameon=False, borderaxespad=0.2)


def _draw_background(axes: Axes, energy: np.ndarray, band: np.ndarray, name: str) -> None:
    axes.plot(energy, band[1], "k", lw=1, label=name, zorder=4)
    axes.fill_between(energy, *band[::2], color="k", alpha=0.25, lw=0, label="95 % band", zorder=3)


def _draw_fit(axes: Axes, curves: xr.Dataset, headroom: float) -> None:
    energy, counts, band = (curves[name].values for name in ("energy", "counts", "background"))
    fit = fitted_counts(curves)
    axes.plot(energy, counts, color=_GREEN, lw=0.7, drawstyle="steps-mid", label="Counts")
    axes.plot(energy, fit, color=_RED, lw=0.8, label="Peaks, on the background")
    _draw_background(axes, energy, band, "Background")
    _scale(axes, min(counts.min(), fit.min()), max(counts.max(), fit.max()), headroom)
    axes.set_xlim(_ends(energy))


def _draw_residuals(axes: Axes, curves: xr.Dataset) -> None:
    energy, weight = curves["energy"].values, curves["weight"].values
    plain, widened = residuals(curves["counts"].values, fitted_counts(curves)), weight < 0.8
    size = np.clip(100 / energy.size**0.5, 1.8, 5)
    axes.axhspan(-2, 2, color="0.88", lw=0)
    limit = np.clip(1.1 * abs(plain * weight**0.5).max(), 4.5, 12)
    for shown, values, colour in ((widened, plain, _ORANGE), (..., plain * weight**0.5, "0.15")):
        # What is off the scale stays in sight, at its edge.
        values = np.clip(values[shown], -0.96 * limit, 0.96 * limit)
        axes.plot(energy[shown], values, ".", color=colour, ms=size, mew=0)
    axes.set_ylim(-limit, limit)
    axes.set_yticks(np.array([-1, 0, 1]) * int(0.7 * limit))
    axes.set_ylabel("Residual", size=9)


def _mark_peaks(axes: Axes, curves: xr.Dataset, peaks: pd.DataFrame, labelled: bool) -> None:
    low, high = axes.get_xlim()
    rows = [row for row in peaks.to_dict("records") if low <= row["energy"] <= high]
    places = np.array([row["energy"] for row in rows])
    top = np.maximum(curves["counts"].values, fitted_counts(curves))
    xs, ys = (axes.transScale + axes.transLimits).transform(np.c_[curves["energy"].values, top]).T

    def clear_of_curves(x: float, reach: float) -> float:
        return ys[abs(xs - x) <= reach + abs(xs - x).min()].max()

    marks = (places - low) / (high - low)
    heights = [clear_of_curves(x, 0.001) + 0.03 for x in marks]
    style: dict[str, Any] = {"transform": axes.transAxes}
    axes.plot(marks, heights, "v", color=_RED, ms=4, mew=0, label="Listed peak", **style)
    style |= {"size": 7.5, "rotation": 90, "ha": "center", "va": "bottom"}
    free = 0.007
    for row, mark in zip(rows, marks, strict=True) if labelled else ():
        # A close neighbour's label moves aside, but never so far as to mislead.
        if (x := max(mark, free)) < min(mark + 0.012, 0.995):
            axes.text(x, clear_of_curves(x, 0.006) + 0.06, peak_label(row), **style)
            free = x + 0.011


def _scale(axes: Axes, least: float, most: float, headroom: float = 0.05) -> None:
    """Logarithmic where the range is wide, and then linear below one count so that 0 shows."""
    axes.set_ylabel("Counts per channel", size=9)
    if most < max(8 * least, 40):
        span = max(most - least, 1)
        axes.set_ylim(max(least - 0.03 * span, 0), least + span / (1 - headroom))
        axes.yaxis.set_major_locator(MaxNLocator(5))
        return
    if least >= 1:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if most < 300 * least else (1,)))
        axes.set_ylim(0.85 * least, least * (most / least) ** (1 / (1 - headroom)))
    else:
        axes.set_yscale("symlog", linthresh=1, linscale=0.4)
        axes.set_ylim(0, (3 * most) ** (1 / (1 - headroom)) / 3)
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(plain_numbers())
