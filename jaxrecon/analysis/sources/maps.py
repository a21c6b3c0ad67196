"""The probability of each grid cell, from weighted particles."""

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from jaxrecon.analysis.settings import Bounds
from jaxrecon.analysis.sources.domain import Domain, Span

_ENOUGH = 20  # Effective particles under a kernel, for an error of about 20 %.
_WIDTHS = (0.0, 0.6, 1.2, 2.4, 4.8)  # In cells.


def location_map(
    lon: np.ndarray, lat: np.ndarray, weight: np.ndarray, domain: Domain
) -> xr.Dataset:
    """Each cell's mass, smoothed only where too few particles support it, and nowhere zero."""
    assert domain.lon and domain.lat and domain.columns and domain.rows
    lons, lon_edges = _cells(domain.columns, domain.lon)
    lats, lat_edges = _cells(domain.rows, domain.lat)
    column = np.rint((lon - lons[0]) / domain.columns.step).astype(int).clip(0, lons.size - 1)
    row = np.rint((lat - lats[0]) / domain.rows.step).astype(int).clip(0, lats.size - 1)
    mass, variance = (
        np.bincount(row * lons.size + column, values, lats.size * lons.size).reshape(
            lats.size, lons.size
        )
        for values in (weight, weight**2)
    )
    area = np.outer(np.diff(np.sin(np.radians(lat_edges))) + 1e-12, np.diff(lon_edges) + 1e-9)
    smooth, remaining = np.zeros_like(mass), mass
    for width in _WIDTHS:
        # A kernel's square is a narrower kernel, with this much less weight.
        noise = gaussian_filter(variance, width / np.sqrt(2)) / max(1, 4 * np.pi * width**2)
        supported = (gaussian_filter(mass, width) ** 2 >= _ENOUGH * noise) | (width == _WIDTHS[-1])
        smooth += area * gaussian_filter(
            remaining * supported / gaussian_filter(area, width), width
        )
        remaining = remaining * ~supported
    # A run of n particles cannot rule out a mass of about 1/n anywhere.
    smooth += area / area.sum() / weight.size
    coords = cell_centres(domain)
    if coords["lon"][1].size < lons.size:
        smooth[:, 0] += smooth[:, -1]
        smooth = smooth[:, :-1]
    return xr.Dataset({"location_probability": (("lat", "lon"), smooth / smooth.sum())}, coords)


def cell_centres(domain: Domain) -> dict[str, tuple[str, np.ndarray, dict[str, str]]]:
    """The coordinates of a map. The seam of a global one is one cell."""
    assert domain.lon and domain.lat and domain.columns and domain.rows
    lons, lats = _cells(domain.columns, domain.lon)[0], _cells(domain.rows, domain.lat)[0]
    if abs(lons[-1] - lons[0] - 360) < domain.columns.step / 2:
        lons = lons[:-1]
    return {
        "lat": ("lat", lats, {"units": "degrees_north"}),
        "lon": ("lon", lons, {"units": "degrees_east"}),
    }


def _cells(span: Span, bounds: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """The centres of the cells that overlap the prior, and their edges within it."""
    centres = span.coordinates.round(6)
    reach = span.step * (0.499 if bounds[0] < bounds[1] else 0.501)
    centres = centres[(centres >= bounds[0] - reach) & (centres <= bounds[1] + reach)]
    return centres, np.append(centres - span.step / 2, centres[-1] + span.step / 2).clip(*bounds)
