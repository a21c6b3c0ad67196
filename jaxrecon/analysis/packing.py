"""Labelled fields into the look-up's storage, a few samples at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
import xarray as xr

from jaxrecon.analysis.domain import Domain, Span
from jaxrecon.io.errors import InputError, reading
from jaxrecon.source.sensitivity import Axis, Grid, Sensitivity
from jaxrecon.source.storage import ColumnStorage, DenseStorage, Storage

DENSE_BYTES = 1_200_000_000  # Beyond this, only the plumes are stored.
MAX_CELL_SAMPLES = 1_000_000_000
_FILL_VALUES = 1e19  # NetCDF writers mark what they never wrote with 1e20 or more.
_READ_VALUES = 32_000_000
_SMALL_TABLE = 2**26  # Values. Up to here, sharing compiled code matters more than their memory.


class Packed(NamedTuple):
    sensitivity: Sensitivity
    peak: np.ndarray  # Each sample's largest sensitivity in the domain.


def padded(size: int, steps_per_doubling: int, least: int) -> int:
    """The next of a few sizes, so that a similar case does not compile again."""
    unit = 2 ** max(int(math.log2(max(size, 1))), 0) // steps_per_doubling
    unit = max(unit, least)
    return max(-(-size // unit), 1) * unit


def padded_samples(count: int) -> int:
    return padded(max(count, 16), 4, 8)


def to_device(value: object, dtype: type = float) -> jax.Array:
    """Without the small compilation that `jnp.asarray` needs for each conversion."""
    return jax.device_put(np.asarray(value, jax.dtypes.canonicalize_dtype(dtype)))


def pack(
    fields: xr.DataArray,
    index: np.ndarray,
    domain: Domain,
    surviving: np.ndarray | None,
    *,
    summed: bool,
) -> Packed:
    """Crop the fields `index` to the domain, and multiply by `surviving`, over (sample, step)."""
    columns, rows = domain.columns, domain.rows
    num_cells = columns.count * rows.count if columns and rows else 1
    shape = (num_cells, domain.steps.count + summed, padded_samples(index.size))
    if shape[0] * shape[2] > MAX_CELL_SAMPLES or shape[1] > np.iinfo(np.int16).max:
        raise InputError(
            f"{fields.attrs['origin']}: {num_cells} cells, {domain.steps.count} steps and "
            f"{index.size} samples are too many (the limits are {MAX_CELL_SAMPLES:.0e} cells x "
            "samples, and 32766 steps). Narrow the prior."
        )
    dense = 4 * (1 + summed) * math.prod(shape) <= DENSE_BYTES
    builder = (_DenseBuilder if dense else _ColumnBuilder)(shape, summed)
    peak = np.zeros(index.size)
    for batch, values in _batches(fields, index, domain, num_cells):
        if surviving is not None:
            values = values * surviving[batch, :, None].astype(np.float32)
        peak[batch] = values.max((1, 2))
        builder.add(batch.start, values)

    def axis(span: Span, num_intervals: int) -> Axis:
        return Axis(to_device(span.origin), to_device(span.step), to_device(num_intervals, int))

    grid = (
        Grid(axis(columns, columns.count - 1), axis(rows, rows.count - 1))
        if columns and rows
        else None
    )
    return Packed(Sensitivity(builder.finish(), axis(domain.steps, domain.steps.count), grid), peak)


def _batches(
    fields: xr.DataArray, index: np.ndarray, domain: Domain, num_cells: int
) -> Iterator[tuple[slice, np.ndarray]]:
    """Checked values over (sample, step, cell)."""
    spans = {"time": domain.steps, "lat": domain.rows, "lon": domain.columns}
    window = {name: _indexer(span, fields.sizes[name]) for name, span in spans.items() if span}
    size = max(1, _READ_VALUES // (num_cells * domain.steps.count))
    for first in range(0, index.size, size):
        batch = slice(first, first + size)
        with reading(fields.attrs["origin"], "sensitivity file"):
            part = fields.isel({"sample": index[batch]} | window).compute()
        values = part.transpose("sample", *window).values.astype(np.float32, copy=False)
        if not (values.min() >= 0 and values.max() < _FILL_VALUES):
            _refuse_values(part.transpose("sample", *window), values)
        yield batch, values.reshape(len(values), domain.steps.count, num_cells)


def _indexer(span: Span, size: int) -> slice | np.ndarray:
    if span.first + span.count <= size and span.first >= 0:
        return slice(span.first, span.first + span.count)
    return (span.first + np.arange(span.count)) % size


def _refuse_values(part: xr.DataArray, values: np.ndarray) -> None:
    bad = part[
        np.unravel_index((~((values >= 0) & (values < _FILL_VALUES))).argmax(), values.shape)
    ]
    place = ", ".join(f"{dim} {bad[dim].values}" for dim in part.dims if dim in bad.coords)
    raise InputError(
        f"{part.attrs['origin']}, {place}: the sensitivity is {float(bad):g}. Store finite values "
        "of zero or more throughout the prior (0 where the plume is absent), or narrow the prior."
    )


def _split(total: np.ndarray) -> list[np.ndarray]:
    """A float64 as its nearest float32 and the remainder."""
    high = total.astype(np.float32)
    return [high, (total - high).astype(np.float32)]


def _aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """On a CPU, JAX adopts memory that is aligned like this, instead of copying it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


class _DenseBuilder:
    def __init__(self, shape: tuple[int, int, int], summed: bool) -> None:
        self.shape, self.summed = shape, summed
        num_rows = padded(shape[0] * shape[1], 2, 256)
        coarse = 4 ** math.ceil(math.log2(num_rows) / 2)  # Spare rows are never touched.
        num_rows = coarse if coarse * shape[2] <= _SMALL_TABLE else num_rows
        self.parts = [_aligned_zeros((num_rows, shape[2]), np.float32) for _ in range(1 + summed)]

    def add(self, first: int, values: np.ndarray) -> None:
        tables = [part[: self.shape[0] * self.shape[1]].reshape(self.shape) for part in self.parts]
        total = np.zeros((self.shape[0], len(values)))
        for step in range(values.shape[1]):
            if self.summed:
                total += values[:, step].T
            for table, part in zip(
                tables, _split(total) if self.summed else [values[:, step].T], strict=True
            ):
                table[:, step + self.summed, first : first + len(values)] = part

    def finish(self) -> Storage:
        return DenseStorage(tuple(map(jax.device_put, self.parts)), to_device(self.shape[1], int))


class _ColumnBuilder:
    def __init__(self, shape: tuple[int, int, int], summed: bool) -> None:
        num_cells, self.summed = padded(shape[0], 4, 256), summed
        self.run_start = _aligned_zeros((num_cells + 1, shape[2]), np.int32)
        self.first_step = _aligned_zeros((num_cells, shape[2]), np.int16)
        self.pieces: list[list[np.ndarray]] = []
        self.size = 0

    def add(self, first: int, values: np.ndarray) -> None:
        for sample, field in enumerate(values, first):
            (cells,) = np.nonzero(field.any(0))
            # The step of zeros at the end closes the runs of an instant release.
            columns = np.pad(field[:, cells].T, ((0, 0), (0, 1 - self.summed)))
            reached = columns > 0
            begin = reached.argmax(1)
            end = reached.shape[1] - reached[:, ::-1].argmax(1) + (not self.summed)
            steps = np.arange(reached.shape[1])
            inside = (steps >= begin[:, None]) & (steps < end[:, None])
            entries = columns.cumsum(1, np.float64)[inside] if self.summed else columns[inside]
            self.pieces.append(_split(entries) if self.summed else [entries])

            if self.size + entries.size > np.iinfo(np.int32).max:
                raise InputError("The fields hold more than 2e9 non-zero values. Narrow the prior.")
            lengths = np.zeros(len(self.run_start), np.int32)
            lengths[cells + 1] = end - begin
            self.run_start[:, sample] = self.size + lengths.cumsum()
            self.first_step[cells, sample] = begin + self.summed
            self.size += entries.size

    def finish(self) -> Storage:
        parts = [_aligned_zeros((padded(self.size, 2, 256),), np.float32) for _ in self.pieces[0]]
        end = self.size
        while self.pieces:  # From the last, freeing as it goes, so that nothing is held twice.
            piece = self.pieces.pop()
            for part, entries in zip(parts, piece, strict=True):
                part[end - entries.size : end] = entries
            end -= piece[0].size
        run_start, first_step = jax.device_put((self.run_start, self.first_step))
        return ColumnStorage(tuple(map(jax.device_put, parts)), run_start, first_step)
