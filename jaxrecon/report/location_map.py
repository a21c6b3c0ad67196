"""The map of where the source may be."""

from importlib.resources import files

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from jaxrecon.report.summary import summarise

_REGIONS = {0.5: "#b2182b", 0.9: "#ef8a62", 0.99: "#fddbc7"}


def plot_location(result: xr.DataTree) -> Figure:
    """The smallest regions that hold 50, 90 and 99 % of the probability, with the stations."""
    cells = result["maps"].to_dataset()["location_probability"]
    mass, lons, lats = cells.values, cells["lon"].values, cells["lat"].values
    order = np.argsort(-mass, axis=None)
    mass_above = np.empty(mass.size)
    mass_above[order] = mass.ravel()[order].cumsum() - mass.ravel()[order]
    region = np.searchsorted(list(_REGIONS), mass_above.reshape(mass.shape), side="right")

    figure = Figure(figsize=(9, 6.5), layout="constrained")
    axes = figure.subplots()
    colours = ListedColormap([*_REGIONS.values(), "#ffffff"])
    axes.pcolormesh(lons, lats, region, cmap=colours, vmin=-0.5, vmax=3.5, shading="nearest")
    bounds = summarise(result)["prior_bounds"]
    (west, east), (south, north) = bounds["lon"], bounds["lat"]
    prior = Rectangle((west, south), east - west, north - south, fill=False, ls="--", ec="0.4")
    axes.add_patch(prior).set_label("Prior")
    station_lons, station_lats = _draw_stations(axes, result, (west + east) / 2)

    for set_limits, values in (
        (axes.set_xlim, [west, east, *station_lons]),
        (axes.set_ylim, [south, north, *station_lats]),
    ):
        margin = 0.04 * np.ptp(values) or 1
        set_limits(min(values) - margin, max(values) + margin)
    _draw_outlines(axes)
    axes.set(xlabel="Longitude (°E)", ylabel="Latitude (°N)")
    axes.set_aspect(1 / max(np.cos(np.radians((south + north) / 2)), 0.2))
    regions = [
        Patch(color=colour, label=f"{level:.0%} region") for level, colour in _REGIONS.items()
    ]
    handles = regions + axes.get_legend_handles_labels()[0]
    figure.legend(handles=handles, loc="outside lower center", ncols=6, frameon=False, fontsize=9)
    return figure


def _draw_stations(axes: Axes, result: xr.DataTree, centre: float) -> tuple[list, list]:
    table = (
        result["observed_data"].to_dataset()[["station", "lon", "lat", "detected"]].to_dataframe()
    )
    table = table.groupby(["station", "lon", "lat"], as_index=False).agg(
        detected=("detected", "any")
    )
    lon = (table["lon"].to_numpy() - centre + 180) % 360 + centre - 180
    lat, detected = table["lat"].to_numpy(), table["detected"].to_numpy(bool)
    for rows, colour, name in (
        (detected, "#2166ac", "Detection"),
        (~detected, "w", "No detection"),
    ):
        if rows.any():
            axes.plot(lon[rows], lat[rows], "^", mfc=colour, mec="k", ms=8, label=name, zorder=3)
    if len(table) <= 40:
        for name, x, y in zip(table["station"], lon, lat, strict=True):
            axes.annotate(
                name, (x, y), (6, 4), textcoords="offset points", size=8, parse_math=False
            )
    return list(lon), list(lat)


def _draw_outlines(axes: Axes) -> None:
    with (
        files("jaxrecon.report").joinpath("outlines.npz").open("rb") as file,
        np.load(file) as data,
    ):
        lines = np.split(data["steps"].cumsum(0) / 100, data["lengths"].cumsum()[:-1])
        is_border = data["is_border"]
    west, east = axes.get_xlim()
    for turn in range(round(west / 360), round(east / 360) + 1):
        shifted = [line + np.array([360 * turn, 0]) for line in lines]
        widths = np.where(is_border, 0.3, 0.6)
        axes.add_collection(LineCollection(shifted, colors="0.3", linewidths=widths), autolim=False)
