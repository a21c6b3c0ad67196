"""A set of SRM files as one labelled array, which reads each file only when it is indexed."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from jaxrecon.io.errors import InputError
from jaxrecon.io.srm_file import SrmHeader, read_header, read_rows, refuse_entries

SUFFIX = re.compile(r"\.(srm|srm\.gz|txt\.gz)$", re.IGNORECASE)
_PREVIEW_ROWS = 20_000  # Enough to learn a set's conventions. The rest is checked when it is read.
_METRES_PER_DEGREE = 111_195.0


@dataclass(frozen=True)
class _Lattice:
    """The grid of the rows' own coordinates."""

    lon: np.ndarray
    lat: np.ndarray
    cell_size: tuple[float, float]

    def indices(self, path: Path, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dx, dy = self.cell_size
        place = np.array(
            [(rows[0] - self.lat[0]) / dy, ((rows[1] - self.lon[0] + dx / 2) % 360) / dx - 0.5]
        )
        row, column = index = np.rint(place).astype(int)
        refuse_entries(
            path,
            (abs(place - index) > 0.15).any(0)
            | (row < 0)
            | (row >= self.lat.size)
            | (column >= self.lon.size),
            f"not on the grid of {dx:g} by {dy:g} degrees from {self.lon[0]:g}, {self.lat[0]:g}. "
            "All fields must share the grid that their headers state: regrid them.",
        )
        return row, column


def open_srm_fields(
    paths: Sequence[Path],
    origin: Path,
    *,
    corners: bool,
    released: float | None,
    first_index: int | None,
) -> xr.DataArray:
    """Fields whose steps do not line up are averaged by overlap, which conserves Eq. 29."""
    headers = [read_header(path) for path in paths]
    previews = [read_rows(path, _PREVIEW_ROWS) for path in paths]
    lattice = _lattice(headers, previews)
    for path, rows in zip(paths, previews, strict=True):
        lattice.indices(path, rows)
    _check_mass(headers, previews, released)
    if first_index is None:
        first_index = 0 if any((rows[2] == 0).any() for rows in previews) else 1

    edges = _common_edges(headers)
    starts = np.array([header.stop - header.num_steps * header.step for header in headers])
    shift = np.array(lattice.cell_size) / 2 * corners
    coords = {
        "sample": [SUFFIX.sub("", path.name).removesuffix(".txt") for path in paths],
        "time": edges[:-1] + (edges[1] - edges[0]) // 2,
        "lat": lattice.lat + shift[1],
        "lon": lattice.lon + shift[0],
        "station": ("sample", [header.station for header in headers]),
        "stop": ("sample", [header.stop for header in headers]),
        "known_from": ("sample", edges[np.searchsorted(edges, starts)]),
        "file": ("sample", [str(path) for path in paths]),
    }
    values = indexing.LazilyIndexedArray(_SrmArray(headers, lattice, edges, released, first_index))
    attrs = {
        "units": "m-3",
        "origin": str(origin),
        "coordinates_are": "corner" if corners else "centre",
        "first_index": first_index,
    }
    fields = xr.DataArray(
        xr.Variable(("sample", "time", "lat", "lon"), values), coords, attrs=attrs
    )
    return fields.isel(lat=slice(0, int((coords["lat"] <= 90).sum())))


class _SrmArray(BackendArray):
    def __init__(
        self,
        headers: list[SrmHeader],
        lattice: _Lattice,
        edges: np.ndarray,
        released: float | None,
        first_index: int,
    ) -> None:
        self.headers, self.lattice, self.edges = headers, lattice, edges
        self.released, self.first_index = released, first_index
        self.shape = (len(headers), edges.size - 1, lattice.lat.size, lattice.lon.size)
        self.dtype = np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple) -> np.ndarray:
        wanted = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        unique = [np.unique(part, return_inverse=True) for part in wanted]
        values = np.zeros([kept.size for kept, _ in unique], self.dtype)
        slots = [np.full(size, -1) for size in self.shape[1:]]
        for slot, (kept, _) in zip(slots, unique[1:], strict=True):
            slot[kept] = np.arange(kept.size)
        for field, sample in zip(values, unique[0][0], strict=True):
            self._fill(field, self.headers[sample], slots)
        for axis, (kept, inverse) in enumerate(unique):
            if not np.array_equal(inverse.ravel(), np.arange(kept.size)):
                values = values.take(inverse.ravel(), axis)
        return values.reshape([part.size for part in wanted if part.ndim])

    def _fill(self, field: np.ndarray, header: SrmHeader, slots: list[np.ndarray]) -> None:
        rows = read_rows(header.path)
        row, column = self.lattice.indices(header.path, rows)
        age = rows[2].astype(int) - self.first_index
        refuse_entries(
            header.path,
            (age < 0) | (age >= header.num_steps),
            f"the step is not among the {header.num_steps} of the header, counted from "
            f"{self.first_index}. Correct the header, or set first_index under srs in the case "
            "file.",
        )
        cell = (age * self.shape[2] + row) * self.shape[3] + column
        order = np.argsort(cell, kind="stable")
        repeated = np.zeros(cell.size, bool)
        repeated[order[1:]] = np.diff(cell[order]) == 0
        refuse_entries(
            header.path, repeated, "an earlier row has the same cell and step. Remove one."
        )

        value = rows[3] / (self.released or header.released)
        step = self.edges[1] - self.edges[0]
        length = header.step / step
        begin = (header.stop - self.edges[0] - (age + 1) * header.step) / step
        for offset in range(int(np.ceil(length)) + 1):
            target = np.floor(begin).astype(int) + offset
            overlap = np.minimum(target + 1, begin + length) - np.maximum(target, begin)
            index = slots[0][target.clip(max=self.shape[1] - 1)], slots[1][row], slots[2][column]
            keep = (overlap > 1e-9) & (np.minimum.reduce(index) >= 0)
            field[tuple(part[keep] for part in index)] += (overlap * value)[keep]


def _lattice(headers: list[SrmHeader], previews: list[np.ndarray]) -> _Lattice:
    first = headers[0]
    for header in headers:
        if (header.cell_size, header.region) != (first.cell_size, first.region):
            raise InputError(
                f"{header.path}, row 1: its grid differs from that of {first.path.name}. "
                "Regrid the fields to one grid."
            )
    dx, dy = first.cell_size
    if first.region is not None:
        west, south, nx, ny = first.region
    else:  # The whole globe, through any row that there is.
        lat, lon = next((rows[:2, 0] for rows in previews if rows.size), (0.0, 0.0))
        west = -180 + round((lon + 180 + 1e-6) % dx, 4)
        south = -90 + round((lat + 90 + 1e-6) % dy, 4)
        nx, ny = round(360 / dx), int((90 - south) / dy + 1e-6) + 1
    if nx * dx > 360 + 1.5 * dx or ny * dy > 180 + 1.5 * dy:
        raise InputError(
            f"{first.path}, row 1: the grid is larger than the globe. Correct the header."
        )
    return _Lattice(west + dx * np.arange(nx), south + dy * np.arange(ny), first.cell_size)


def _common_edges(headers: list[SrmHeader]) -> np.ndarray:
    """The finest step of any field, aligned with as many fields as can be."""
    step = min(header.step for header in headers)
    first = min(header.stop - header.num_steps * header.step for header in headers)
    last = max(headers, key=lambda header: header.stop)
    phase = Counter((header.stop - first) % step for header in headers).most_common(1)[0][0]
    first += phase - step * bool(phase)
    count = max(2, int(np.ceil((last.stop - first) / step)))
    if count > 1_000_000:
        raise InputError(
            f"{last.path}, row 1: it stops years after other fields begin. Check its date."
        )
    return first + step * np.arange(count + 1)


def _check_mass(
    headers: list[SrmHeader], previews: list[np.ndarray], released: float | None
) -> None:
    """Summed over the ground, a field is about 1 / (mixing depth), whatever the weather."""
    fullest = {}
    for header, (lat, _, step, value) in zip(headers, previews, strict=True):
        area = np.prod(header.cell_size) * _METRES_PER_DEGREE**2 * np.cos(np.radians(lat))
        by_step = np.bincount(np.unique(step, return_inverse=True)[1], value * area, minlength=1)
        fullest[header.path] = by_step.max() / (released or header.released)
    path = max(fullest, key=fullest.__getitem__)
    # A small region may catch only the edge of a plume, so a stated amount is believed.
    if fullest[path] > 1e-1 or (released is None and 0 < fullest[path] < 1e-6):
        raise InputError(
            f"{path}, row 1: with this amount released, the tracer fills a layer "
            f"{1 / fullest[path]:.2g} m deep, not about 1000 m. Give the run's true amount as "
            "released under srs in the case file."
        )
