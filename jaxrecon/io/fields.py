"""Sensitivity fields, whose values are read and checked as they are needed."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr

from jaxrecon.io.errors import InputError
from jaxrecon.io.field_labels import checked_fields
from jaxrecon.io.netcdf import reading_netcdf

if TYPE_CHECKING:  # Slow to import, and small cases do without it.
    from scipy.sparse import csr_array


_FILL_VALUES = 1e19  # NetCDF writers mark what they never wrote with 1e20 or more.
SLAB_VALUES = 2_100_000  # Read at once, from a dense file.
# One at a time, which also keeps a thread from closing a file that another reads.
_PACKING = Lock()


class Window(NamedTuple):
    """Indices along each axis."""

    time: np.ndarray | None = None
    lat: np.ndarray | None = None
    lon: np.ndarray | None = None


WHOLE = Window()


class Fields:
    """Sensitivity fields that will not change, so that runs can share their packed form.

    `load_case` and `read_fields` make one. Wrap an array of your own to run it many times, and then
    leave it alone.
    """

    def __init__(
        self,
        array: xr.DataArray,
        *,
        sparse: Callable[[int], "csr_array"] | None = None,
        files: Sequence[Path] = (),
    ) -> None:
        """`sparse` reads a field over (step, cell), and saves filling the array with its zeros."""
        self._array, self._labelled = array, checked_fields(array)
        self._sparse, self.files = sparse, list(files)
        self._packed: dict[Hashable, Any] = {}

    def to_xarray(self) -> xr.DataArray:
        """The fields, whose values may still be on disk. Changing it leaves this object alone."""
        return self._labelled.copy()

    @property
    def labels(self) -> xr.Dataset:
        """The coordinates and attributes alone."""
        return self._labelled.coords.to_dataset().assign_attrs(self._labelled.attrs)

    @property
    def sizes(self) -> dict[Hashable, int]:
        return dict(self._labelled.sizes)

    def relabelled(self, **labels: np.ndarray) -> "Fields":
        """With more coordinates along `sample`."""
        array = self._labelled.assign_coords(
            {name: ("sample", own) for name, own in labels.items()}
        )
        array.set_close(self.close)
        return Fields(array, sparse=self._sparse, files=self.files)

    def close(self) -> None:
        """Let go of a file that reading has opened. Reading more opens it again."""
        self._array.close()

    def packed[Packed](self, key: Hashable, pack: Callable[[], Packed]) -> Packed:
        """The result of `pack`, which is kept for as long as `key` stays the same."""
        if (found := self._packed.get(key)) is not None:
            return found
        with _PACKING:
            if key not in self._packed:
                self._packed.clear()  # First, since two may not fit in memory.
                with self._array:  # Closes a file that reading opens.
                    self._packed[key] = pack()
            return self._packed[key]

    def read(self, samples: np.ndarray, window: Window = WHOLE) -> np.ndarray:
        """Checked values over (sample, step, cell)."""
        part, values = self._load(samples, window)
        if not (values.min() >= 0 and values.max() < _FILL_VALUES):
            _refuse_values(part)
        return values

    def read_sparse(self, sample: int, window: Window = WHOLE) -> "csr_array":
        """Checked values over (step, cell)."""
        from scipy.sparse import csr_array, vstack

        if self._sparse is not None:
            return cropped(self._sparse(sample), self.sizes["lon"], self._filled(window))
        window = self._filled(window)
        steps, rows, columns = (np.arange(1) if index is None else index for index in window)
        size, slabs = max(SLAB_VALUES // (rows.size * columns.size), 1), []
        for first in range(0, steps.size, size):
            slab = window._replace(time=steps[first : first + size])
            part, (values,) = self._load(np.array([sample]), slab)
            slabs.append(as_sparse(values))
            if not ((slabs[-1].data > 0) & (slabs[-1].data < _FILL_VALUES)).all():
                _refuse_values(part)
        return csr_array(vstack(slabs))

    def _filled(self, window: Window) -> Window:
        sizes = self.sizes
        whole = {dim: np.arange(sizes[dim]) for dim in window._fields if dim in sizes}
        given = {dim: index for dim, index in window._asdict().items() if index is not None}
        return Window(**whole | given)

    def _load(self, samples: np.ndarray, window: Window) -> tuple[xr.DataArray, np.ndarray]:
        indices = {"sample": samples} | self._filled(window)._asdict()
        where = {dim: _as_slice(index) for dim, index in indices.items() if index is not None}
        with reading_netcdf(self._labelled.attrs["origin"], "sensitivity file"):
            part = self._labelled.isel(where).compute().transpose(*where)
            values = part.values.astype(np.float32, copy=False)
        return part, values.reshape(*values.shape[:2], -1)


def as_sparse(values: np.ndarray) -> "csr_array":
    """Several times as fast as SciPy's own conversion."""
    from scipy.sparse import csr_array

    place = np.flatnonzero(values != 0).astype(np.int32)
    starts = np.searchsorted(place, values.shape[1] * np.arange(len(values) + 1)).astype(np.int32)
    return csr_array((values.ravel()[place], place % values.shape[1], starts), values.shape)


def cropped(field: "csr_array", num_columns: int, window: Window) -> "csr_array":
    """`field` is over (step, cell), and its cells go row by row."""
    steps, rows, columns = window
    assert field.shape and steps is not None and rows is not None and columns is not None
    if not np.array_equal(steps, np.arange(field.shape[0])):
        field = field[steps]
    cells = (rows[:, None] * num_columns + columns).ravel().astype(np.int32)
    whole = field.shape and cells.size == field.shape[1] and (np.diff(cells) > 0).all()
    return field if whole else field[:, cells]


def _as_slice(index: np.ndarray) -> slice | np.ndarray:
    """Which is read far faster."""
    return slice(index[0], index[-1] + 1) if (np.diff(index) == 1).all() else index


def _refuse_values(part: xr.DataArray) -> None:
    values = part.values.astype(np.float32)
    bad = part[np.unravel_index((~((values >= 0) & (values < _FILL_VALUES))).argmax(), part.shape)]
    place = ", ".join(f"{dim} {bad[dim].values}" for dim in part.dims if dim in bad.coords)
    raise InputError(
        f"{part.attrs['origin']}, {place}: the sensitivity is {float(bad):g}. Store finite values "
        "of zero or more throughout the prior (0 where the plume is absent), or narrow the prior."
    )
