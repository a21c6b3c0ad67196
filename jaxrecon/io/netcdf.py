"""NetCDF files, opened without trusting the sizes that they state."""

import mmap
import re
import struct
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

from jaxrecon.io.axes import MAX_STEPS
from jaxrecon.io.errors import InputError, first_bytes, reading

SUFFIXES = (".nc", ".nc4", ".cdf", ".h5")
MAX_FILE_BYTES = 500_000_000_000
_HDF5, _CLASSIC = b"\x89HDF", b"CDF"
_HEAP = re.compile(rb"GCOL\x01")
_END_BYTES = 2**23  # Writers put their heaps near the two ends of a file.


@contextmanager
def reading_netcdf(path: Path | str, kind: str) -> Generator[None]:
    """On a damaged file, HDF5 and the layers above it raise errors of every kind."""
    with reading(path, kind, Exception):
        yield


def open_netcdf(path: Path, kind: str, **options: Any) -> xr.Dataset:
    """No numbers are read yet, not even the coordinates."""
    with reading_netcdf(path, kind):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: more than {MAX_FILE_BYTES // 10**9} GB. Crop it.")
        if not is_netcdf(path):
            raise InputError(f"{path}: not a NetCDF file. Save the {kind} as NetCDF.")
        if first_bytes(path) == _HDF5:
            _check_hdf5(path)
        dataset = xr.open_dataset(
            path, cache=False, create_default_indexes=False, decode_timedelta=False, **options
        )
    _check_lengths(path, dataset.sizes.items())
    return dataset


def is_netcdf(path: Path) -> bool:
    return first_bytes(path).startswith((_HDF5, _CLASSIC))


def _check_lengths(path: Path, lengths: Iterable[tuple[Any, int]]) -> None:
    for name, length in lengths:
        if length > MAX_STEPS:
            raise InputError(
                f"{path}: {name} has {length:,} entries along one dimension, past the limit of "
                f"{MAX_STEPS:,}. Crop or coarsen it."
            )


def _check_hdf5(path: Path) -> None:
    """Ahead of xarray, which reads all texts at once, and cannot close what it failed to open."""
    import h5py

    _check_heaps(path)
    with h5py.File(path) as file:
        list(file.attrs)
        shapes = {name: getattr(file[name], "shape", None) for name in file}
    _check_lengths(path, ((name, max(shape)) for name, shape in shapes.items() if shape))


def _check_heaps(path: Path) -> None:
    """HDF5 keeps texts in heaps that have no checksum, and spins for ever on an entry of size 0."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        starts = {0, max(len(content) - _END_BYTES, 0)}
        heaps = [
            heap.start() for at in starts for heap in _HEAP.finditer(content, at, at + _END_BYTES)
        ]
        for heap in heaps:
            entry, end = heap + 16, heap + struct.unpack_from("<Q", content, heap + 8)[0]
            while entry + 16 <= min(end, len(content)):
                used, size = struct.unpack_from("<H6xQ", content, entry)
                size = 16 + -(-size // 8) * 8 if used else size
                if not 0 < size <= end - entry:
                    raise InputError(f"{path}, byte {entry}: the file is damaged. Copy it again.")
                entry += size
