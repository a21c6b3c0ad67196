"""NetCDF files, opened without trusting the sizes that they state."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

from jaxrecon.io.axes import MAX_STEPS
from jaxrecon.io.errors import InputError, reading

SUFFIXES = (".nc", ".nc4", ".cdf", ".h5")
MAX_FILE_BYTES = 500_000_000_000


@contextmanager
def reading_netcdf(path: Path | str, kind: str) -> Generator[None]:
    """On a damaged file, HDF5 and the layers above it raise errors of every kind."""
    with reading(path, kind, Exception):
        yield


def open_netcdf(path: Path, kind: str, **options: Any) -> xr.Dataset:
    """Nothing is read yet, not even the coordinates."""
    with reading_netcdf(path, kind):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: more than {MAX_FILE_BYTES // 10**9} GB. Crop it.")
        if not is_netcdf(path):
            raise InputError(f"{path}: not a NetCDF file. Save the {kind} as NetCDF.")
        dataset = xr.open_dataset(
            path, cache=False, create_default_indexes=False, decode_timedelta=False, **options
        )
    if long := [dim for dim, size in dataset.sizes.items() if size > MAX_STEPS]:
        dataset.close()
        raise InputError(
            f"{path}: the dimension {long[0]} has {dataset.sizes[long[0]]:,} entries, past the "
            f"limit of {MAX_STEPS:,}. Crop or coarsen it."
        )
    return dataset


def is_netcdf(path: Path) -> bool:
    with reading(path, "file"), path.open("rb") as file:
        return file.read(4).startswith((b"\x89HDF", b"CDF"))
