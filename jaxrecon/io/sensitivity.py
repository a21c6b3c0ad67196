"""The `srs` key of a case file: which reader to use, and what the format cannot say."""

from dataclasses import dataclass
from pathlib import Path

import xarray as xr

from jaxrecon.io.errors import InputError
from jaxrecon.io.fields import open_netcdf_fields
from jaxrecon.io.srm import SUFFIX, open_srm_fields

_NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf", ".h5")


@dataclass(frozen=True)
class FieldFiles:
    """
    Attributes
    ----------
    coordinates
        Whether the rows of SRM files give a cell's "centre" or its south-west "corner".
    released
        The amount released in the backward runs, in place of that in SRM headers.
    first_index
        The number of the first step of SRM files: 0 if any row has it, and otherwise 1.
    decay_applied
        Whether the fields include radioactive decay already.
    name
        As a member of an ensemble.
    """

    path: Path
    coordinates: str | None = None
    released: float | None = None
    first_index: int | None = None
    decay_applied: bool | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if (self.coordinates or "centre").lower() not in ("centre", "center", "corner"):
            raise InputError(f'coordinates is {self.coordinates!r}. Write "centre" or "corner".')
        if self.released is not None and not 0 < self.released < float("inf"):
            raise InputError(f"released is {self.released}. Make it a positive number.")
        if self.first_index not in (None, 0, 1):
            raise InputError(f"first_index is {self.first_index}. Write 0 or 1.")

    def paths(self) -> list[Path]:
        if not self.path.exists():
            raise InputError(f"{self.path}: no such file or folder. Correct srs in the case file.")
        if not self.path.is_dir():
            return [self.path]
        files = sorted(path for path in self.path.iterdir() if not path.name.startswith("."))
        paths = [path for path in files if SUFFIX.search(path.name)]
        paths = paths or [path for path in files if path.suffix == ".txt"]
        if not paths:
            raise InputError(
                f"{self.path}: no .srm, .srm.gz, .txt or .txt.gz files. Point srs at a folder of "
                "SRM files, or at one sensitivity NetCDF file."
            )
        return paths

    def open(self) -> xr.DataArray:
        paths = self.paths()
        fields = self._netcdf() if paths[0].suffix.lower() in _NETCDF_SUFFIXES else self._srm(paths)
        if self.decay_applied is not None:
            if fields.attrs.get("decay_applied", self.decay_applied) != self.decay_applied:
                raise InputError(
                    f"{self.path}: its attribute decay_applied is {fields.attrs['decay_applied']}, "
                    "but the case file says the opposite. Correct one of the two."
                )
            fields.attrs["decay_applied"] = int(self.decay_applied)
        return fields

    def _netcdf(self) -> xr.DataArray:
        corners = (self.coordinates or "").lower() == "corner"
        if corners or self.released not in (None, 1) or self.first_index is not None:
            raise InputError(
                f"{self.path}: sensitivity NetCDF is on cell centres, per unit amount released. "
                "Remove coordinates, released and first_index from srs in the case file."
            )
        return open_netcdf_fields(self.path)

    def _srm(self, paths: list[Path]) -> xr.DataArray:
        if self.coordinates is None:
            raise InputError(
                f"{self.path}: SRM files do not say whether their coordinates are the centres or "
                "the "
                "corners of cells. In the case file, write "
                'srs = { path = "...", coordinates = "centre" } '
                '(HYSPLIT\'s con2srs), or "corner".'
            )
        corners = self.coordinates.lower() == "corner"
        return open_srm_fields(
            paths, self.path, corners=corners, released=self.released, first_index=self.first_index
        )
