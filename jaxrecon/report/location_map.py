"""The map of where the source may be."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from jaxrecon.report.regions import LEVELS, Regions, regions_of
from jaxrecon.report.wording import latitude, longitude

_COLOURS = "#b2182b", "#ef8a62", "#fddbc7"
_SITE_COLOUR = "#1b7837"
_MOST_NAMED_SITES = 12


def plot_location(result: xr.DataTree, *, close: bool = False) -> Figure:
    """The smallest regions that hold 50, 90 and 99 % of the probability, and the stations.

    `close` shows only the surroundings of the 90 % region.
    """
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    axes, regions = figure.subplots(), regions_of(result)
    handles, centre = draw_regions(axes, regions), regions.lon_edges.mean()
    draw_surroundings(axes, result, regions, close=close)
    if "sites" in result:
        _draw_sites(axes, result["sites"].to_dataset(), centre)
    if (event := json.loads(result.attrs["settings"]).get("event", {})).get("lon") is not None:
        lon = _near(event["lon"], centre)
        axes.plot(lon, event["lat"], "*", mfc="none", mec="k", ms=14, label="Event", zorder=4)
    lons, lats = source_places(result["summary"].to_dataset()["mean"])
    for number, place in enumerate(
        zip(_near(lons, centre), lats, strict=True) if len(lons) > 1 else (), 1
    ):
        _name(axes, f"Source {number}", place, weight="bold")
    handles += axes.get_legend_handles_labels()[0]
    figure.legend(
        handles=handles,
        loc="outside lower center",
        ncols=4 if len(handles) > 6 else 6,
        frameon=False,
        fontsize=9,
    )
    return figure


def is_small(result: xr.DataTree) -> bool:
    """Whether the 90 % region needs a close-up."""
    regions = regions_of(result)
    sizes = zip(regions.extent(1), (regions.lon_edges, regions.lat_edges), strict=True)
    return all(np.ptp(own) < np.ptp(whole) / 6 for own, whole in sizes)


def draw_regions(axes: Axes, regions: Regions) -> list[Artist]:
    """Returns what a legend needs."""
    colours, edges = ListedColormap([*_COLOURS, "#ffffff"]), regions[:2]
    axes.pcolorfast(*edges, regions.rank, cmap=colours, vmin=-0.5, vmax=3.5)
    pairs = zip(LEVELS, _COLOURS, strict=True)
    return [Patch(color=colour, label=f"{100 * level:.0f} % region") for level, colour in pairs]


def draw_surroundings(
    axes: Axes, result: xr.DataTree, regions: Regions, *, named: bool = True, close: bool = False
) -> None:
    """The prior, the stations and the outlines, with axes that hold them all unless `close`."""
    (west, east), (south, north) = regions.lon_edges[[0, -1]], regions.lat_edges[[0, -1]]
    prior = Rectangle((west, south), east - west, north - south, fill=False, ls="--", ec="0.4")
    axes.add_patch(prior).set_label("Area searched")
    station_lons, station_lats = _draw_stations(axes, result, (west + east) / 2, named)
    lons, lats = [west, east, *station_lons], [south, north, *station_lats]
    reach = 0.54 * np.ptp(lons), 0.54 * np.ptp(lats)
    if close:
        lons, lats = regions.extent(1)
        reach = 1.5 * (size := max(np.ptp(lons), np.ptp(lats))), size
    lon, lat = (min(lons) + max(lons)) / 2, (min(lats) + max(lats)) / 2
    axes.set_xlim(lon - reach[0], lon + reach[0])
    axes.set_ylim(max(lat - reach[1], -90), min(lat + reach[1], 90))
    _draw_outlines(axes)
    for axis, words in ((axes.xaxis, longitude), (axes.yaxis, latitude)):
        axis.set_major_locator(MaxNLocator(7, steps=[1, 1.5, 2, 3, 5, 6, 10]))
        axis.set_major_formatter(lambda degrees, _, words=words: words(degrees, 4))
    axes.set_aspect(1 / max(np.cos(np.radians(lat)), 0.2))


def source_places(values: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """Each source's longitude and latitude, from values over `parameter`."""
    series = values.to_series()
    lons, lats = (series.filter(regex=rf"^{name}(_\d)?$").to_numpy() for name in ("lon", "lat"))
    return lons, lats


def _draw_sites(axes: Axes, sites: xr.Dataset, centre: float) -> None:
    table = sites[["lon", "lat", "probability"]].to_dataframe().dropna()
    table["lon"] = _near(table["lon"], centre)
    size = 18 + 160 * table["probability"]
    style = {"facecolors": "none", "edgecolors": _SITE_COLOUR, "linewidths": 1.5, "zorder": 4}
    axes.scatter(
        table["lon"], table["lat"], size, marker="s", label="Site, by probability", **style
    )
    named = table.nlargest(_MOST_NAMED_SITES, "probability")
    for name, (lon, lat, probability) in zip(named.index, named.to_numpy(), strict=True):
        if probability > 0.01 or len(table) <= _MOST_NAMED_SITES:
            _name(axes, str(name)[:40], (lon, lat), color=_SITE_COLOUR, weight="bold")


def _name(axes: Axes, text: str, place: tuple[float, float], **style: Any) -> None:
    style |= {"bbox": {"fc": "w", "ec": "none", "alpha": 0.7, "pad": 1}}
    axes.annotate(
        text, place, (7, 5), textcoords="offset points", size=8, parse_math=False, zorder=5, **style
    )


def _near(lon: Any, centre: float) -> Any:
    return (lon - centre + 180) % 360 + centre - 180


def _draw_stations(
    axes: Axes, result: xr.DataTree, centre: float, named: bool
) -> tuple[list, list]:
    table = (
        result["observed_data"].to_dataset()[["station", "lon", "lat", "detected"]].to_dataframe()
    )
    table = table.groupby(["station", "lon", "lat"], as_index=False).agg(
        detected=("detected", "any")
    )
    lon = _near(table["lon"].to_numpy(), centre)
    lat, detected = table["lat"].to_numpy(), table["detected"].to_numpy(bool)
    for rows, colour, name in (
        (detected, "#2166ac", "Detection"),
        (~detected, "w", "No detection"),
    ):
        if rows.any():
            axes.plot(lon[rows], lat[rows], "^", mfc=colour, mec="k", ms=8, label=name, zorder=3)
    if named and len(table) <= 40:
        for name, x, y in zip(table["station"], lon, lat, strict=True):
            _name(axes, name, (x, y))
    return list(lon), list(lat)


@cache
def _outlines() -> tuple[list[np.ndarray], np.ndarray]:
    with (
        files("jaxrecon.report").joinpath("outlines.npz").open("rb") as file,
        np.load(file) as data,
    ):
        lines = np.split(data["steps"].cumsum(0) / 100, data["lengths"].cumsum()[:-1])
        return lines, data["is_border"]


def _draw_outlines(axes: Axes) -> None:
    lines, is_border = _outlines()
    west, east = axes.get_xlim()
    for turn in range(round(west / 360), round(east / 360) + 1):
        shifted = [line + np.array([360 * turn, 0]) for line in lines]
        widths = np.where(is_border, 0.3, 0.6)
        axes.add_collection(LineCollection(shifted, colors="0.3", linewidths=widths), autolim=False)
