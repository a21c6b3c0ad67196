"""Labelled fields into the look-up's storage, a few samples at a time."""

import math
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from jaxrecon.analysis.devices import to_device
from jaxrecon.analysis.sources.domain import Domain, Span
from jaxrecon.io.errors import InputError
from jaxrecon.io.fields import Fields, Window
from jaxrecon.io.threads import in_order
from jaxrecon.source.sensitivity import Axis, Grid, Sensitivity
from jaxrecon.source.storage import ColumnStorage, DenseStorage, Storage

if TYPE_CHECKING:
    from scipy.sparse import csr_array

DENSE_BYTES = 1_200_000_000  # Beyond this, only the plumes are stored.
MAX_CELL_SAMPLES = 1_000_000_000
_READ_VALUES = 32_000_000
_BLOCK_VALUES = 9_000_000  # Memory goes back to the system only from arrays as large as this.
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


def pack(
    fields: Fields,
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
            f"{fields.labels.attrs['origin']}: {num_cells} cells, {domain.steps.count} steps and "
            f"{index.size} samples are too many (the limits are {MAX_CELL_SAMPLES:.0e} cells x "
            "samples, and 32766 steps). Narrow the prior."
        )
    spans = {"time": domain.steps, "lat": rows, "lon": columns}
    window = Window(
        **{
            dim: (one.first + np.arange(one.count)) % fields.sizes[dim]
            for dim, one in spans.items()
            if one
        }
    )
    dense = 4 * (1 + summed) * math.prod(shape) <= DENSE_BYTES
    storage, peak = (_dense if dense else _columns)(fields, index, window, surviving, shape, summed)

    def axis(span: Span, num_intervals: int) -> Axis:
        return Axis(to_device(span.origin), to_device(span.step), to_device(num_intervals, int))

    grid = (
        Grid(axis(columns, columns.count - 1), axis(rows, rows.count - 1))
        if columns and rows
        else None
    )
    return Packed(Sensitivity(storage, axis(domain.steps, domain.steps.count), grid), peak)


def _split(total: np.ndarray) -> list[np.ndarray]:
    """A float64 as its nearest float32 and the remainder."""
    high = total.astype(np.float32)
    return [high, (total - high).astype(np.float32)]


def _aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """On a CPU, JAX adopts memory that is aligned like this, instead of copying it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _dense(
    fields: Fields,
    index: np.ndarray,
    window: Window,
    surviving: np.ndarray | None,
    shape: tuple[int, int, int],
    summed: bool,
) -> tuple[Storage, np.ndarray]:
    num_rows = padded(shape[0] * shape[1], 2, 256)
    coarse = 4 ** math.ceil(math.log2(num_rows) / 2)  # Spare rows are never touched.
    num_rows = coarse if coarse * shape[2] <= _SMALL_TABLE else num_rows
    parts = [_aligned_zeros((num_rows, shape[2]), np.float32) for _ in range(1 + summed)]
    tables = [part[: shape[0] * shape[1]].reshape(shape) for part in parts]
    peak, size = np.zeros(index.size), max(1, _READ_VALUES // (shape[0] * shape[1]))
    for first in range(0, index.size, size):
        batch = slice(first, min(first + size, index.size))
        values = fields.read(index[batch], window)
        if surviving is not None:
            values = values * surviving[batch, :, None].astype(np.float32)
        peak[batch] = values.max((1, 2))
        total = np.zeros((shape[0], len(values)))
        for step in range(values.shape[1]):
            if summed:
                total += values[:, step].T
            for table, part in zip(
                tables, _split(total) if summed else [values[:, step].T], strict=True
            ):
                table[:, step + summed, batch] = part
    return DenseStorage(tuple(map(jax.device_put, parts)), to_device(shape[1], int)), peak


def _columns(
    fields: Fields,
    index: np.ndarray,
    window: Window,
    surviving: np.ndarray | None,
    shape: tuple[int, int, int],
    summed: bool,
) -> tuple[Storage, np.ndarray]:
    num_cells = padded(shape[0], 4, 256)
    run_start = _aligned_zeros((num_cells + 1, shape[2]), np.int32)
    first_step = _aligned_zeros((num_cells, shape[2]), np.int16)

    def runs_of(row: int) -> _Runs:
        field = fields.read_sparse(index[row], window)
        if surviving is not None:
            field.data *= np.repeat(surviving[row].astype(np.float32), np.diff(field.indptr))
        return _runs(field, summed)

    blocks, pieces, size, peak = [], [], 0, np.zeros(index.size)
    for row, runs in enumerate(in_order(runs_of, range(index.size))):
        if size + runs.lengths.sum() > np.iinfo(np.int32).max:
            raise InputError("The fields hold more than 2e9 non-zero values. Narrow the prior.")
        lengths = np.zeros(num_cells + 1, np.int32)
        lengths[runs.cells + 1] = runs.lengths
        run_start[:, row] = size + lengths.cumsum()
        first_step[runs.cells, row] = runs.begin + summed
        pieces.append(runs.parts)
        size, peak[row] = size + runs.parts[0].size, runs.peak
        if row == index.size - 1 or sum(piece[0].size for piece in pieces) > _BLOCK_VALUES:
            blocks.append([np.concatenate(part) for part in zip(*pieces, strict=True)])
            pieces = []

    parts = [_aligned_zeros((padded(size, 2, 256),), np.float32) for _ in range(1 + summed)]
    while blocks:  # From the last, freeing as it goes, so that nothing is held twice.
        piece = blocks.pop()
        for part, entries in zip(parts, piece, strict=True):
            part[size - entries.size : size] = entries
        size -= piece[0].size
    run_start, first_step = jax.device_put((run_start, first_step))
    return ColumnStorage(tuple(map(jax.device_put, parts)), run_start, first_step), peak


class _Runs(NamedTuple):
    cells: np.ndarray  # That the plume reaches.
    begin: np.ndarray
    lengths: np.ndarray
    parts: list[np.ndarray]
    peak: float


def _runs(field: "csr_array", summed: bool) -> _Runs:
    """Each cell's values from its first step in the plume to its last: see `ColumnStorage`."""
    by_cell = field.tocsc()
    counts, steps = np.diff(by_cell.indptr), by_cell.indices
    (cells,) = np.nonzero(counts)
    begin, last = steps[by_cell.indptr[cells]], steps[by_cell.indptr[cells + 1] - 1]
    lengths = last - begin + 1 + (not summed)  # A zero closes the runs of an instant release.
    starts = lengths.cumsum() - lengths
    entries = np.zeros(lengths.sum(), float if summed else np.float32)
    entries[np.repeat(starts - begin, counts[cells]) + steps] = by_cell.data
    if summed:  # One running sum through all the runs would drown the weak ones.
        places, remaining = starts, lengths
        for offset in range(1, lengths.max(initial=0)):
            places, remaining = places[remaining > offset] + 1, remaining[remaining > offset]
            entries[places] += entries[places - 1]
    parts = _split(entries) if summed else [entries]
    return _Runs(cells, begin, lengths, parts, by_cell.data.max(initial=0))
