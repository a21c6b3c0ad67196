"""Our own sensitivity NetCDF file."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xarray as xr

from jaxrecon.io.errors import InputError, listing
from jaxrecon.io.field_labels import LAYOUT, PER_SAMPLE, assumptions_in
from jaxrecon.io.fields import Fields
from jaxrecon.io.threads import in_order

_DIMS = ("sample", "time", "lat", "lon")
_BLOCK = (8, 48, 48)  # Steps, rows and columns that are stored together, or not at all if zero.


def fields_in(dataset: xr.Dataset, path: Path) -> xr.DataArray:
    if "srs" not in dataset:
        raise InputError(f"{path}: no variable srs among {listing(dataset)}. Store {LAYOUT}.")
    labels = [
        name for name in PER_SAMPLE if name in dataset and dataset[name].dims in ((), ("sample",))
    ]
    fields = dataset.set_coords(labels)["srs"]
    if "time" in dataset and (name := dataset["time"].attrs.get("bounds")) in dataset:
        fields = fields.assign_coords(time=dataset[name].mean([dataset[name].dims[1]]).values)
    fields.attrs = dataset.attrs | fields.attrs | {"origin": str(path)}
    fields.set_close(dataset.close)
    return fields


def write_netcdf_fields(fields: Fields, progress: Callable[[str], object], path: Path) -> None:
    """One field at a time, so that the set need not fit in memory."""
    import h5netcdf
    import h5py

    labels = fields.labels
    labels.attrs = assumptions_in(labels)  # srs gets them too, for those who open it alone.
    labels = labels.drop_encoding()
    for label in labels.variables.values():  # HDF5 cannot check texts of varying length.
        label.encoding = {"dtype": "S1"} if label.dtype.kind == "U" else {}
    if "lon" not in labels.dims:
        values = fields.read(np.arange(fields.sizes["sample"]))[..., 0]
        labels.assign(srs=(_DIMS[:2], values, labels.attrs | {"units": "m-3"})).to_netcdf(
            path, engine="h5netcdf"
        )
        return
    for name, units in (("lat", "degrees_north"), ("lon", "degrees_east")):
        labels[name].attrs["units"] = units
    labels.to_netcdf(path, engine="h5netcdf")
    shape = tuple(fields.sizes[dim] for dim in _DIMS)
    block = tuple(map(min, _BLOCK, shape[1:]))
    with h5netcdf.File(path, "a") as file:
        if "sample" not in file.dimensions:
            file.dimensions["sample"] = shape[0]
        variable = file.create_variable(
            "srs", _DIMS, "<f4", chunks=(1, *block), compression="gzip", shuffle=True
        )
        variable.attrs.update(labels.attrs)
        variable.attrs.update(units="m-3", long_name="concentration per unit amount released")
    with h5py.File(path, "a") as file:
        stored = file["srs"].id
        blocks = in_order(lambda sample: _blocks(fields, sample, block), range(shape[0]))
        for sample, own in enumerate(blocks):
            progress(f"Writing field {sample + 1} of {shape[0]}")
            for corner, content in own:
                stored.write_direct_chunk((sample, *corner), content)  # pyright: ignore


def _blocks(fields: Fields, sample: int, block: tuple[int, ...]) -> list[tuple[list[int], bytes]]:
    """Shuffled and deflated as HDF5 would, which does that on one core only."""
    field, (num_steps, *sizes) = fields.read_sparse(sample), (fields.sizes[d] for d in _DIMS[1:])
    counts = [-(-size // length) for size, length in zip(sizes, block[1:], strict=True)]
    rows, columns = (
        np.divmod(np.arange(size, dtype=np.int32), length)
        for size, length in zip(sizes, block[1:], strict=True)
    )
    block_of = (rows[0][:, None] * counts[1] + columns[0]).ravel()
    place_of = (rows[1][:, None] * block[2] + columns[1]).ravel()
    blocks = []
    for first in range(0, num_steps, block[0]):
        slab = field[first : first + block[0]].tocoo()
        reached = np.bincount(number := block_of[slab.col]) > 0
        values = np.zeros((reached.sum(), block[0], block[1] * block[2]), "<f4")
        values[(reached.cumsum() - 1)[number], slab.row, place_of[slab.col]] = slab.data
        for number, own in zip(np.flatnonzero(reached), values, strict=True):
            # Looking for runs alone is several times as fast, and packs floats as well.
            packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
            content = (
                packer.compress(own.view(np.uint8).reshape(-1, 4).T.tobytes()) + packer.flush()
            )
            row, column = divmod(int(number), counts[1])
            blocks.append(([first, row * block[1], column * block[2]], content))
    return blocks
