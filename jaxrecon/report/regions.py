"""The smallest sets of cells that hold the source with each probability."""

import json
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

LEVELS = (0.5, 0.9, 0.99)
_EARTH_KM = 6371.0


class Regions(NamedTuple):
    """The cells are over (lat, lon)."""

    lon_edges: np.ndarray
    lat_edges: np.ndarray
    mass: np.ndarray
    area: np.ndarray  # km².
    density: np.ndarray
    rank: np.ndarray  # The first of `LEVELS` whose region holds the cell.

    @property
    def peak(self) -> tuple[float, float]:
        row, column = np.unravel_index(self.density.argmax(), self.mass.shape)
        return self.lon_edges[column : column + 2].mean(), self.lat_edges[row : row + 2].mean()

    def extent(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """A region's west and east, and its south and north."""
        rows, columns = np.nonzero(self.rank <= rank)
        return (
            self.lon_edges[[columns.min(), columns.max() + 1]],
            self.lat_edges[[rows.min(), rows.max() + 1]],
        )


def is_mapped(result: xr.DataTree) -> bool:
    return "maps" in result and min(result["maps"].sizes.values()) > 1


def regions_of(result: xr.DataTree, *, turned: bool = True) -> Regions:
    """A global map is `turned` so that its most probable cell is in the middle."""
    cells = result["maps"].to_dataset()["location_probability"]
    bounds, mass = json.loads(result.attrs["prior_bounds"]), cells.values
    lons, lats = _edges(cells["lon"].values), _edges(cells["lat"].values).clip(*bounds["lat"])
    if lons[-1] - lons[0] > 359.999 and np.ptp(bounds["lon"]) > 360 - 1.01 * (lons[1] - lons[0]):
        turn = turned * (mass.shape[1] // 2 - int(mass.max(0).argmax()))
        mass, lons = np.roll(mass, turn, 1), lons - turn * (lons[1] - lons[0])
    else:
        lons = lons.clip(*bounds["lon"])
    area = _EARTH_KM**2 * np.outer(np.diff(np.sin(np.radians(lats))), np.diff(np.radians(lons)))
    # A posterior that spans many cells has few particles in each, and would come out speckled.
    density = gaussian_filter(mass / area, (mass**2).sum() ** -0.5 / 30)
    order = np.argsort(density, axis=None)[::-1]
    mass_above = np.empty(mass.size)
    mass_above[order] = mass.ravel()[order].cumsum() - mass.ravel()[order]
    rank = np.searchsorted(LEVELS, mass_above.reshape(mass.shape), side="right")
    return Regions(lons, lats, mass, area, density, rank)


def credible_regions(result: xr.DataTree) -> dict[str, Any]:
    """The 99, 90 and 50 % regions of a source's map, as GeoJSON that is cut at the dateline.

    Each feature has its `level`, the `probability` that its whole cells hold, and `area_km2`.
    """
    import shapely

    if not is_mapped(result):
        raise ValueError("This result has no map, so it has no regions.")
    regions, features = regions_of(result), []
    lons, lats = regions.lon_edges, regions.lat_edges.round(6)
    for rank, level in reversed(list(enumerate(LEVELS))):
        inside = regions.rank <= rank
        rows, ends = np.nonzero(np.diff(inside, prepend=False, append=False))
        turns = 360 * np.arange(-2, 3)[:, None]
        west, east = ((lons[ends[side::2]] + turns).clip(-180, 180).round(6) for side in (0, 1))
        runs = np.asarray(shapely.box(west, lats[rows[::2]], east, lats[rows[::2] + 1]))
        whole = shapely.orient_polygons(shapely.simplify(shapely.union_all(runs[west < east]), 0))
        figures = {
            "probability": regions.mass[inside].sum(),
            "area_km2": regions.area[inside].sum(),
        }
        features.append(
            {
                "type": "Feature",
                "properties": {"level": level}
                | {name: float(own) for name, own in figures.items()},
                "geometry": json.loads(shapely.to_geojson(whole)),
            }
        )
    return {"type": "FeatureCollection", "features": features}


def _edges(centres: np.ndarray) -> np.ndarray:
    half = (centres[-1] - centres[0]) / (centres.size - 1) / 2
    return np.linspace(centres[0] - half, centres[-1] + half, centres.size + 1)
