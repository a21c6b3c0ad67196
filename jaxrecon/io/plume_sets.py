"""Plumes, each on its own grid and steps, as one labelled array that reads them when indexed."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.sparse import csr_array
from xarray.backends import BackendArray
from xarray.core import indexing

from jaxrecon.io.axes import MAX_STEPS, check_sizes, ends_early
from jaxrecon.io.errors import InputError
from jaxrecon.io.fields import Fields, Window, cropped
from jaxrecon.io.plumes import Cells, Plume, Plumes, checked_values
from jaxrecon.io.threads import in_order
from jaxrecon.io.times import NOT_A_TIME


def join(found: Plumes, origin: Path) -> Fields:
    """Over the cells that all plumes cover, since a field is unknown outside its grid."""
    plumes = found.plumes
    check_sizes(origin, samples=len(plumes))
    for plume in plumes:
        if plume.edges[0] >= plume.stop:
            raise InputError(
                f"{plume.path}: it has no output from before {plume.name} stops, at "
                f"{plume.stop.astype('M8[m]')}. Run the model further back."
            )
    cells, edges = _common_cells(plumes), _common_edges(plumes)
    array = _PlumeArray(plumes, cells, edges)
    first = np.array([np.fmax(plume.edges[0], plume.known_from) for plume in plumes])
    last, stops = np.array([(plume.edges[-1], plume.stop) for plume in plumes]).T
    until = edges[np.searchsorted(edges, last, "right") - 1]
    labels = {
        "station": [plume.station for plume in plumes],
        "station_lon": [plume.position[0] for plume in plumes],
        "station_lat": [plume.position[1] for plume in plumes],
        "start": [plume.start for plume in plumes],
        "stop": stops,
        "known_from": edges[np.searchsorted(edges, first).clip(max=edges.size - 1)],
        "known_until": np.where(ends_early(last, stops, edges[1] - edges[0]), until, NOT_A_TIME),
        "file": [str(plume.path) for plume in plumes],
    }
    coords = {
        "sample": _labels(plumes, origin),
        "time": edges[:-1] + (edges[1] - edges[0]) // 2,
        "lat": cells.lat,
        "lon": cells.lon,
    } | {name: ("sample", values) for name, values in labels.items()}
    num_moved = sum(not np.isin(_used_edges(plume), edges).all() for plume in plumes)
    attrs = {"units": "m-3", "origin": str(origin), "regridded": num_moved} | found.attrs
    values = xr.Variable(("sample", "time", "lat", "lon"), indexing.LazilyIndexedArray(array))
    labelled = xr.DataArray(values, coords, name="srs", attrs=attrs)
    return Fields(labelled, sparse=array.sparse, files=found.files)


def regridded(
    field: csr_array, old: np.ndarray, new: np.ndarray, stop: np.datetime64 | None = None
) -> csr_array:
    """Averaged by overlap from the steps between `old` edges to `new`, which conserves Eq. 29.

    Nothing that is released after `stop` reaches the sample, so a step's sum lies before it.
    """
    ends = old if stop is None else np.minimum(old, stop)
    cuts = np.union1d(ends, new)
    cuts = cuts[(cuts >= max(ends[0], new[0])) & (cuts <= min(ends[-1], new[-1]))]
    source, target = (np.searchsorted(edges, cuts[:-1], "right") - 1 for edges in (ends, new))
    share = np.diff(cuts) / np.diff(ends)[source] * (np.diff(old)[source] / np.diff(new)[target])
    index = target.astype(np.int32), source.astype(np.int32)
    weights = csr_array((share.astype(np.float32), index), (new.size - 1, old.size - 1))
    return weights @ field


class _PlumeArray(BackendArray):
    def __init__(self, plumes: list[Plume], cells: Cells, edges: np.ndarray) -> None:
        self.plumes, self.cells, self.edges = plumes, cells, edges
        self.shape = (len(plumes), edges.size - 1, cells.ny, cells.nx)
        self.dtype = np.dtype(np.float32)

    def __deepcopy__(self, memo: dict) -> "_PlumeArray":
        return self  # It never changes.

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def sparse(self, sample: int) -> csr_array:
        plume = self.plumes[sample]
        place = plume.cells.place(self.cells.lon, self.cells.lat)
        columns, rows = (np.rint(index).astype(int) for index in place)
        window = Window(np.arange(plume.edges.size - 1), rows, columns)
        field = cropped(checked_values(plume), plume.cells.nx, window)
        return regridded(field, plume.edges, self.edges, plume.stop)

    def _read(self, key: tuple) -> np.ndarray:
        wanted = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        samples, steps, rows, columns = map(np.atleast_1d, wanted)
        values = np.zeros((samples.size, steps.size, rows.size * columns.size), self.dtype)

        def fill(row: int) -> None:
            field = cropped(self.sparse(samples[row]), self.cells.nx, Window(steps, rows, columns))
            field.toarray(out=values[row])

        list(in_order(fill, range(samples.size if values.size else 0)))
        return values.reshape([part.size for part in wanted if part.ndim])


def _labels(plumes: list[Plume], origin: Path) -> list[str]:
    """Runs that have a folder each often name their files alike."""
    names = [plume.name for plume in plumes]
    if len(set(names)) == len(names) or not origin.is_dir():
        return names
    folders = [(one.path if one.path.is_dir() else one.path.parent) for one in plumes]
    return [
        (folder.relative_to(origin) / name).as_posix()
        for folder, name in zip(folders, names, strict=True)
    ]


def _common_cells(plumes: list[Plume]) -> Cells:
    grids: dict[Cells, Path] = {}
    for plume in plumes:
        grids.setdefault(plume.cells, plume.path)
    base = min(grids, key=lambda cells: cells.nx)
    columns = np.arange(base.nx) * base.dx < 360 - base.dx / 2  # Not a repeated seam.
    rows = abs(base.lat) <= 90 + 1e-6
    for cells, path in grids.items():
        place = cells.place(base.lon, base.lat)
        columns &= place[0] < cells.nx - 0.5
        rows &= (place[1] > -0.5) & (place[1] < cells.ny - 0.5)
        offsets = np.concatenate([place[0][columns], place[1][rows]])
        same_size = np.allclose([cells.dx, cells.dy], [base.dx, base.dy], rtol=1e-5)
        if not (same_size and (abs(offsets - np.rint(offsets)) < 0.02).all()):
            raise InputError(
                f"{path}: its grid differs from that of {grids[base].name}: cells of {cells.dx:g} "
                f"by {cells.dy:g} degrees from {cells.west:g}, {cells.south:g}, against "
                f"{base.dx:g} by {base.dy:g} from {base.west:g}, {base.south:g}. Run the model "
                "on one grid."
            )
        if min(columns.sum(), rows.sum()) < 2 or (np.diff(np.flatnonzero(columns)) > 1).any():
            raise InputError(
                f"{path}: its grid shares no one region with the others', and a field is unknown "
                "outside its grid. Run the model on one grid."
            )
    west, south = float(base.lon[columns][0]), float(base.lat[rows][0])
    return replace(base, west=west, south=south, nx=int(columns.sum()), ny=int(rows.sum()))


def _used_edges(plume: Plume) -> np.ndarray:
    return plume.edges[: np.searchsorted(plume.edges, plume.stop) + 1]


def _common_edges(plumes: list[Plume]) -> np.ndarray:
    """The finest step of any field, aligned with as many fields as can be."""
    # The first or last step of a run may be a short one.
    step = min(np.sort(np.diff(plume.edges))[(plume.edges.size - 1) // 2] for plume in plumes)
    first = min(plume.edges[0] for plume in plumes)
    last = max(plumes, key=lambda plume: _used_edges(plume)[-1])
    phases = Counter((plume.edges[plume.edges.size // 2] - first) % step for plume in plumes)
    phase = phases.most_common(1)[0][0]
    first += phase - step * bool(phase)
    count = max(2, int(np.ceil((_used_edges(last)[-1] - first) / step)))
    if count > MAX_STEPS:
        raise InputError(f"{last.path}: it stops years after other fields begin. Check its date.")
    return first + step * np.arange(count + 1)
