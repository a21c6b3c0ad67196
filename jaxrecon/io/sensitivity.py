"""The `srs` key of a case file: which reader to use, and what the format cannot say."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrecon.io.errors import InputError, Unstated, listing
from jaxrecon.io.fields import Fields
from jaxrecon.io.fields_netcdf import fields_in
from jaxrecon.io.formats import Format, find_files
from jaxrecon.io.netcdf import open_netcdf, reading_netcdf

if TYPE_CHECKING:
    from jaxrecon.io.plumes import Plumes

# The keys that each format leaves open. Of the others, only what it says itself may be stated.
_OPEN = {
    Format.NETCDF: (),
    Format.SRM: ("coordinates", "released", "first_index"),
    Format.CDUMP: ("released", "species", "height"),
    Format.FLEXPART_BINARY: ("species", "height", "air_density", "nest"),
    Format.FLEXPART_NETCDF: ("species", "height", "air_density", "nest"),
}
_IMPLIED = {"coordinates": ("centre", "center"), "released": (1,), "nest": (False,)}


@dataclass(frozen=True)
class FieldFiles:
    """
    Attributes
    ----------
    coordinates
        Whether the rows of SRM files give a cell's "centre" or its south-west "corner".
    released
        The amount released in each backward run of HYSPLIT, or in place of that in SRM headers.
    first_index
        The number of the first step of SRM files: 0 if any row has it, and otherwise 1.
    decay_applied
        Whether the fields include radioactive decay already.
    name
        As a member of an ensemble.
    species
        Which of several to read, by its name or its number from 1.
    height
        Of the release, in metres above the ground, or the two ends of the layer that it fills. By
        default it fills the lowest layer.
    air_density
        In kg/m^3, for FLEXPART runs in mixing ratios: one value, or those at the source and at the
        stations.
    nest
        Whether to read FLEXPART's nested grid.
    misplacement
        A factor on how far the default errors expect a plume to be misplaced.
    """

    path: Path
    coordinates: str | None = None
    released: float | None = None
    first_index: int | None = None
    decay_applied: bool | None = None
    name: str | None = None
    species: str | int | None = None
    height: float | tuple[float, float] | None = None
    air_density: float | tuple[float, float] | None = None
    nest: bool | None = None
    misplacement: float | None = None

    def __post_init__(self) -> None:
        if (self.coordinates or "centre").lower() not in ("centre", "center", "corner"):
            raise InputError(f'coordinates is {self.coordinates!r}. Write "centre" or "corner".')
        if self.released is not None and not 0 < self.released < float("inf"):
            raise InputError(f"released is {self.released}. Make it a positive number.")
        if self.first_index not in (None, 0, 1):
            raise InputError(f"first_index is {self.first_index}. Write 0 or 1.")
        height = np.ravel(0 if self.height is None else self.height)
        if not (height.size in (1, 2) and 0 <= height[0] <= height[-1] < np.inf):
            raise InputError(f"height is {self.height}. Give metres from 0, or [low, high].")
        density = np.ravel(1 if self.air_density is None else self.air_density)
        if not (density.size in (1, 2) and ((density > 0.05) & (density < 2)).all()):
            raise InputError(f"air_density is {self.air_density}. Give kg/m3, such as 1.2.")

    def open(self) -> Fields:
        kind, paths = find_files(self.path, nest=bool(self.nest))
        self._refuse_idle_keys(kind)
        if kind is Format.NETCDF:
            with (
                open_netcdf(paths[0], "sensitivity NetCDF file") as dataset,
                reading_netcdf(paths[0], "sensitivity NetCDF file"),
            ):
                array = fields_in(dataset, paths[0])
                array.attrs |= self._stated(array.attrs)
                return Fields(array, files=paths)
        from jaxrecon.io.plume_sets import join  # SciPy's import would slow every small case.

        found = self._plumes(kind, paths)
        return join(found._replace(attrs=found.attrs | self._stated(found.attrs)), self.path)

    def _plumes(self, kind: Format, paths: Sequence[Path]) -> "Plumes":
        from jaxrecon.io import cdump, flexpart, flexpart_binary, flexpart_netcdf, srm

        if kind is Format.SRM:
            if self.coordinates is None:
                srm.read_header(paths[0])  # Is it an SRM file at all?
                raise Unstated(
                    f"{self.path}: SRM files do not say whether their coordinates are the centres "
                    'or the corners of cells. In the case file, write srs = { path = "...", '
                    'coordinates = "centre" } (HYSPLIT\'s con2srs), or "corner"; or give '
                    "--coordinates.",
                    "coordinates",
                    "centre",
                )
            corners = self.coordinates.lower() == "corner"
            return srm.srm_plumes(
                paths, corners=corners, released=self.released, first_index=self.first_index
            )
        if kind is Format.CDUMP:
            return cdump.cdump_plumes(
                paths, released=self.released, species=self.species, height=self.height
            )
        read = flexpart_netcdf.read_netcdf_run
        if kind is Format.FLEXPART_BINARY:
            read = flexpart_binary.read_binary_run
        runs = [read(path, species=self.species) for path in paths]
        return flexpart.flexpart_plumes(runs, height=self.height, air_density=self.air_density)

    def _refuse_idle_keys(self, kind: Format) -> None:
        keys = dict.fromkeys(key for own in _OPEN.values() for key in own if key not in _OPEN[kind])
        stated = {key: value for key in keys if (value := getattr(self, key)) is not None}
        idle = [
            key
            for key, value in stated.items()
            if (value.lower() if isinstance(value, str) else value) not in _IMPLIED.get(key, ())
        ]
        if idle:
            raise InputError(
                f"{self.path}: {kind} leaves no choice of {listing(idle)}. Remove that from srs in "
                "the case file, or from the command."
            )

    def _stated(self, attrs: dict[str, Any]) -> dict[str, float]:
        stated = {} if self.misplacement is None else {"misplacement": self.misplacement}
        if self.decay_applied is None:
            return stated
        if attrs.get("decay_applied", self.decay_applied) != self.decay_applied:
            raise InputError(
                f"{self.path}: its attribute decay_applied is {attrs['decay_applied']}, but the "
                "case file says the opposite. Correct one of the two."
            )
        return stated | {"decay_applied": int(self.decay_applied)}


def read_fields(path: Path | str, **keys: Any) -> Fields:
    """Open a sensitivity NetCDF file, SRM files, or the output of HYSPLIT or FLEXPART.

    The keys are those of `srs` in a case file: `coordinates`, `released`, `first_index`,
    `decay_applied`, `species`, `height`, `air_density`, `nest` and `misplacement`. Values are
    read when needed.
    """
    return FieldFiles(Path(path), **keys).open()
