"""A set of SRM files: the conventions that they share, and each one's plume."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from jaxrecon.io.axes import degrees_apart
from jaxrecon.io.errors import InputError
from jaxrecon.io.formats import SRM_SUFFIX
from jaxrecon.io.plumes import Cells, Mass, Plume, Plumes, check_count, check_masses
from jaxrecon.io.srm_file import Rows, SrmHeader, read_header, read_rows
from jaxrecon.io.threads import in_order

_SEARCHED = 8  # Files that are read to their end, if need be, to learn the set's first step.


class _Preview(NamedTuple):
    least_step: float
    has_youngest: bool  # Whether that is the whole file's.
    position: tuple[float, float]
    fullest: float


def srm_plumes(
    paths: Sequence[Path], *, corners: bool, released: float | None, first_index: int | None
) -> Plumes:
    """The first rows of each file show the conventions. The rest is checked when it is read."""
    headers = [read_header(path) for path in paths]
    anchor = next((rows for path in paths for rows in read_rows(path)), None)
    lattices = [_lattice(header, anchor) for header in headers]
    previews = list(
        in_order(lambda n: _preview(headers[n], lattices[n], n < _SEARCHED), range(len(paths)))
    )
    guessed = first_index is None
    if first_index is None:
        first_index = 0 if any(preview.least_step == 0 for preview in previews) else 1

    plumes, masses = [], []
    for header, lattice, preview in zip(headers, lattices, previews, strict=True):
        amount, shift = released or header.released, np.array(header.cell_size) / 2 * corners
        cells = replace(lattice, west=lattice.west + shift[0], south=lattice.south + shift[1])
        begins = preview.has_youngest and preview.least_step == first_index
        whole = begins and cells.holds(*preview.position)
        masses.append(Mass(f"{header.path}, row 1", preview.fullest / amount, whole))
        plumes.append(
            Plume(
                re.sub(r"(?i)\.(txt|gz)$", "", SRM_SUFFIX.sub("", header.path.name)),
                header.path,
                cells,
                header.stop - header.step * np.arange(header.num_steps, -1, -1),
                partial(_read, header, lattice, amount, first_index),
                header.stop,
                header.start,
                header.station,
                preview.position,
            )
        )
    check_masses(masses, believed=released is not None)
    attrs = {
        "format": "SRM",
        "coordinates_are": "corner" if corners else "centre",
        "first_index": first_index,
        "released": released
        or np.unique([header.released for header in headers]).squeeze().tolist(),
    }
    if guessed and first_index == 1 and not any(mass.whole for mass in masses):
        attrs["doubt"] = (
            "No SRM file has a plume at its station, so their steps are only assumed to count from "
            "1. If they count from 0, all times are a step too late: give first_index under srs."
        )
    return Plumes(plumes, list(paths), attrs)


def _lattice(header: SrmHeader, anchor: Rows | None) -> Cells:
    """The grid of the rows' own coordinates: without a region, the globe through `anchor`."""
    dx, dy = header.cell_size
    if header.region is not None:
        west, south, nx, ny = header.region
    else:
        lat, lon = (anchor.lat[0], anchor.lon[0]) if anchor else (0.0, 0.0)
        west = -180 + round((lon + 180 + 1e-6) % dx, 4)
        south = -90 + round((lat + 90 + 1e-6) % dy, 4)
        nx, ny = round(360 / dx), int((90 - south) / dy + 1e-6) + 1
    return Cells(west, south, dx, dy, nx, ny).checked(f"{header.path}, row 1")


def _cell_numbers(rows: Rows, lattice: Cells) -> np.ndarray:
    place = lattice.place(rows.lon, rows.lat)
    column, row = np.rint(place[0]), np.rint(place[1])
    between = (abs(place[0] - column) > 0.15) | (abs(place[1] - row) > 0.15)
    rows.refuse(
        between | (row < 0) | (row >= lattice.ny) | (column >= lattice.nx),
        f"not on the grid of {lattice.dx:g} by {lattice.dy:g} degrees from {lattice.west:g}, "
        f"{lattice.south:g}. All fields must share the grid that their headers state: regrid them.",
    )
    return (row * lattice.nx + column).astype(np.int32)


def _preview(header: SrmHeader, lattice: Cells, search: bool) -> _Preview:
    """If the youngest steps do not come first, `search` reads on for them."""
    blocks: list[Rows] = []
    has_youngest = True
    for rows in read_rows(header.path):
        if blocks and not search:
            has_youngest = False
            break
        blocks.append(rows)
        check_count(header.path, rows.first)
        if len(blocks) == 1:
            if (np.diff(rows.step) >= 0).all() and rows.step[0] <= 1 < rows.step[-1]:
                break
            _field(header, lattice, blocks, None)  # Refuses a file of repeats before it goes on.
    least = min((rows.step.min() for rows in blocks), default=np.inf)
    fullest = lattice.fullest(_field(header, lattice, blocks, None))
    return _Preview(least, has_youngest, _position(header, blocks), fullest)


def _position(header: SrmHeader, blocks: list[Rows]) -> tuple[float, float]:
    """The order of the header's coordinates that puts the station where the plume begins."""
    first, second = header.place
    readings = [place for place in ((first, second), (second, first)) if abs(place[1]) <= 90]
    if len(readings) > 1 and blocks:
        rows = min(blocks, key=lambda rows: rows.step.min())
        peak = np.where(rows.step == rows.step.min(), rows.value, -1).argmax()
        gap, nearer = min(
            (degrees_apart(*at, rows.lon[peak], rows.lat[peak]), at) for at in readings
        )
        readings = [nearer] if gap < 3 + 2 * max(header.cell_size) else []
    return readings[0] if len(readings) == 1 else (np.nan, np.nan)


def _read(header: SrmHeader, lattice: Cells, amount: float, first_index: int) -> csr_array:
    field = _field(header, lattice, read_rows(header.path), first_index)
    field.data = np.divide(np.minimum(field.data, amount), amount).astype(np.float32)
    return field


def _field(
    header: SrmHeader, lattice: Cells, blocks: Iterable[Rows], first_index: int | None
) -> csr_array:
    """Over (step, cell), from the oldest step. Without `first_index`, there is one to spare."""
    num_steps = header.num_steps + (first_index is None)
    parts = [(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))]
    for rows in blocks:
        age = rows.step.astype(np.int32) - (first_index or 0)
        rows.refuse(
            (age < 0) | (age >= num_steps),
            f"the step is not among the {header.num_steps} of the header"
            + f", counted from {first_index}" * (first_index is not None)
            + ". Correct the header, or set first_index under srs in the case file.",
        )
        check_count(header.path, rows.first + age.size)
        parts.append((num_steps - 1 - age, _cell_numbers(rows, lattice), rows.value))
    step, cell, value = map(np.concatenate, zip(*parts, strict=True))
    field = csr_array((value, (step, cell)), (num_steps, lattice.nx * lattice.ny))
    if field.nnz < value.size:
        first_rows = np.unique(step.astype(int) * lattice.nx * lattice.ny + cell, True)[1]
        row = np.setdiff1d(np.arange(value.size), first_rows)[0] + 2
        raise InputError(
            f"{header.path}, row {row}: an earlier row has the same cell and step. Remove one."
        )
    return field
