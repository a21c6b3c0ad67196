"""One sample's backward run as a transport model wrote it, and what all such formats share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from jaxrecon.io.axes import EARTH_RADIUS, check_sizes
from jaxrecon.io.errors import InputError, Unstated, listing
from jaxrecon.io.times import NOT_A_TIME

MAX_VALUES = 30_000_000  # That are not zero, in one field.
# Summed over the ground, a whole plume is about 1 / (mixing depth), whatever the weather.
_FULLEST, _THINNEST_SET, _THINNEST_PLUME = 1e-1, 1e-6, 1e-8  # Per metre.


@dataclass(frozen=True)
class Cells:
    """A regular grid, whose cells are numbered row by row from the south-west."""

    west: float  # The first centres.
    south: float
    dx: float
    dy: float
    nx: int
    ny: int

    def checked(self, origin: object) -> "Cells":
        """Numbers that were stored in 32 bits get back the digits that they were typed with."""
        west, south, dx, dy = (float(f"{x:.7g}") for x in (self.west, self.south, self.dx, self.dy))
        if not (min(self.nx, self.ny) > 1 and dx > 1e-5 and dy > 1e-5 and abs(west) < 720):
            raise InputError(
                f"{origin}: a grid of {self.nx} by {self.ny} cells of {dx:g} by {dy:g} degrees "
                f"from {west:g} E cannot be used. Give at least 2 by 2 cells of positive size."
            )
        check_sizes(origin, cells=self.nx * self.ny)
        if not (
            self.nx * dx < 360 + 1.5 * dx and -90 - dy < south < south + self.ny * dy < 90 + 2 * dy
        ):
            raise InputError(f"{origin}: the grid is larger than the globe. Correct the header.")
        return Cells(west, south, dx, dy, self.nx, self.ny)

    @property
    def lon(self) -> np.ndarray:
        return self.west + self.dx * np.arange(self.nx)

    @property
    def lat(self) -> np.ndarray:
        return self.south + self.dy * np.arange(self.ny)

    @cached_property
    def row_areas(self) -> np.ndarray:
        """Of one cell in each row, in m^2."""
        edges = (self.south + self.dy * (np.arange(self.ny + 1) - 0.5)).clip(-90, 90)
        return EARTH_RADIUS**2 * np.radians(self.dx) * np.diff(np.sin(np.radians(edges)))

    def place(self, lon: Any, lat: Any) -> tuple[Any, Any]:
        """The column and row, which are whole numbers at the centres."""
        east = lon - self.west + self.dx / 2
        east = east - 360 * np.floor(east / 360)  # Five times as fast as %.
        return east / self.dx - 0.5, (lat - self.south) / self.dy

    def holds(self, lon: float, lat: float) -> bool:
        column, row = self.place(lon, lat)
        return bool(column < self.nx - 0.5 and -0.5 < row < self.ny - 0.5)

    def fullest(self, field: csr_array) -> float:
        """The largest sum over the ground of any step, per metre."""
        return float(np.max(field @ np.repeat(self.row_areas, self.nx), initial=0))


@dataclass(frozen=True)
class Plume:
    name: str
    path: Path
    cells: Cells
    edges: np.ndarray  # Of its steps, ascending.
    read: Callable[[], csr_array]  # Over (step, cell), in m^-3.
    stop: np.datetime64
    start: np.datetime64 = NOT_A_TIME
    station: str = ""
    position: tuple[float, float] = (np.nan, np.nan)  # The station's longitude and latitude.
    known_from: np.datetime64 = NOT_A_TIME  # If that is later than its first step.


class Plumes(NamedTuple):
    plumes: list[Plume]
    files: list[Path]
    attrs: dict[str, Any]  # How the files were understood: see `fields.assumptions_in`.


class Mass(NamedTuple):
    place: str
    fullest: float  # As `Cells.fullest`.
    whole: bool  # Whether the station is on the grid, so that the plume cannot just graze it.


def check_masses(masses: Sequence[Mass], *, believed: bool) -> None:
    """Refuse an amount released that cannot be the runs' own.

    A small region may catch only the edges of plumes, and then an amount may be `believed`.
    """
    fullest = max(masses, key=lambda mass: mass.fullest)
    doubted = not believed or any(mass.whole for mass in masses)
    wrong = [mass for mass in masses if mass.whole and 0 < mass.fullest < _THINNEST_PLUME]
    if fullest.fullest > _FULLEST or (doubted and 0 < fullest.fullest < _THINNEST_SET):
        wrong = [fullest]
    if wrong:
        raise InputError(
            f"{wrong[0].place}: with this amount released, the tracer fills a layer "
            f"{1 / wrong[0].fullest:.2g} m deep, not about 1000 m. Give the run's true amount as "
            "released under srs in the case file, or with --released."
        )


def checked_values(plume: Plume) -> csr_array:
    field = plume.read()
    if not (field.data.min(initial=0) >= 0 and plume.cells.fullest(field) <= _FULLEST):
        raise InputError(
            f"{plume.path}: the field of {plume.name} has values that are negative, not finite, or "
            "too large for the tracer that was released. Check its units, or copy it again."
        )
    return field


def check_count(path: Path, num_values: int) -> None:
    if num_values > MAX_VALUES:
        raise InputError(
            f"{path}: a field may have at most {MAX_VALUES:,} values that are not zero. Write it "
            "on a coarser grid, or with longer steps."
        )


def by_step(steps: Sequence[tuple[np.ndarray, np.ndarray]], cells: Cells) -> csr_array:
    """From each step's cell numbers and values. Those of one cell are added."""
    starts = np.cumsum([0, *(values.size for _, values in steps)], dtype=np.int32)
    numbers, values = (
        np.concatenate(parts, dtype=kind)
        for parts, kind in zip(zip(*steps, strict=True), (np.int32, np.float32), strict=True)
    )
    field = csr_array((values, numbers, starts), (len(steps), cells.nx * cells.ny))
    field.sum_duplicates()
    return field


def source_layers(
    path: Path, tops: np.ndarray, height: float | tuple[float, float] | None
) -> tuple[np.ndarray, list[float]]:
    """The thickness of each layer that a release fills (0 for the others), and their two ends."""
    bottoms = np.pad(tops[:-1], (1, 0))
    if not (tops.size and np.isfinite(tops).all() and (tops > bottoms).all()):
        raise InputError(f"{path}: it has no layers of air with rising tops. Run the model again.")
    low, high = np.broadcast_to(height or 0, 2)
    filled = (tops > low) & (bottoms < high) if high > low else (tops >= low) & (bottoms < low)
    filled[0] |= high == 0
    if high > tops[-1]:
        raise InputError(
            f"{path}: height reaches {high:g} m, but the tops of its layers are "
            f"{listing((f'{top:g}' for top in tops), 20)} m. Lower it."
        )
    return (tops - bottoms) * filled, [float(bottoms[filled][0]), float(tops[filled][-1])]


def chosen_species(path: Path, names: Sequence[str], species: str | int | None) -> int:
    """By its name, or its number from 1."""
    if species is None and len(names) == 1:
        return 0
    wanted = str(species).strip().lower()
    found = [index for index, name in enumerate(names) if name.lower() == wanted]
    found = found or [index for index in range(len(names)) if str(index + 1) == wanted]
    if species is None or len(found) != 1:
        raise Unstated(
            f"{path}: it holds the species {listing(names, 20)}. Choose one, by its name or its "
            "number from 1, as species under srs in the case file, or with --species.",
            "species",
            1,
        )
    return found[0]


def same_for_all(paths: Sequence[Path], attrs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """How each file was understood must agree, but for the name of the species."""
    for path, own in zip(paths, attrs, strict=True):
        for key in sorted({*own, *attrs[0]} - {"species"}):
            if own.get(key) != attrs[0].get(key):
                raise InputError(
                    f"{path}: its {key} is {own.get(key)}, but that of {paths[0]} is "
                    f"{attrs[0].get(key)}. Give runs that were made alike."
                )
    return attrs[0]
