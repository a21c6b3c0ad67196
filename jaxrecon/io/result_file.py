"""result.nc, written and read."""

import io
from pathlib import Path

import xarray as xr
from xarray.backends import H5NetCDFStore

from jaxrecon.io.errors import InputError
from jaxrecon.io.netcdf import open_netcdf, reading_netcdf

FORMAT_VERSION = 1
_COMPRESSED_BYTES = 500_000


def load_result(path: Path | str) -> xr.DataTree:
    """Read a result.nc, or the one in a folder, into memory."""
    path = Path(path, "result.nc") if Path(path).is_dir() else Path(path)
    with open_netcdf(path, "result", decode_cf=False) as root:
        version = root.attrs.get("format_version")
    if version is None:
        raise InputError(f"{path}: this is no result of jaxrecon's. Give a result.nc.")
    if str(version) != str(FORMAT_VERSION):
        raise InputError(f"{path}: its format, {version}, is from a later jaxrecon. Upgrade.")
    with reading_netcdf(path, "result"), xr.open_datatree(path, engine="h5netcdf") as result:
        return result.load()


def write_result(result: xr.DataTree, path: Path) -> None:
    """In memory first, since HDF5 does not recover from a write that fails.

    `to_netcdf` cannot do that beside a Dask client, whose lock it would ask for.
    """
    import h5netcdf

    with h5netcdf.File(buffer := io.BytesIO(), "w") as file:
        for node in result.subtree:
            encoding = {
                name: {"zlib": True, "complevel": 1, "shuffle": True}
                for name, array in node.data_vars.items()
                if array.nbytes > _COMPRESSED_BYTES and array.dtype.kind == "f"
            }
            store = H5NetCDFStore(file, node.path, mode="w")
            node.to_dataset(inherit=False).dump_to_store(store, encoding=encoding)
    path.write_bytes(buffer.getvalue())
