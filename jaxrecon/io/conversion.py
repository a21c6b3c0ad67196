"""Fields written out, whole or not at all."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from jaxrecon.io.errors import InputError, listing
from jaxrecon.io.fields import Fields
from jaxrecon.io.fields_netcdf import write_netcdf_fields
from jaxrecon.io.formats import SRM_SUFFIX
from jaxrecon.io.netcdf import SUFFIXES
from jaxrecon.io.output import write_files


def write_fields(
    fields: Fields,
    path: Path | str,
    *,
    srm: bool = False,
    progress: Callable[[str], object] = lambda _: None,
) -> list[Path]:
    """Store fields as one sensitivity NetCDF file or, with `srm`, as a folder of SRM files.

    Returns the files that were written.
    """
    path, writers = Path(path), {}
    if srm:
        from jaxrecon.io.srm_writer import srm_writers

        folder, writers = path, srm_writers(fields, progress)
        others = [one.name for one in path.glob("*") if SRM_SUFFIX.search(one.name)]
        if others := sorted(set(others) - set(writers)):
            raise InputError(
                f"{path}: it holds other SRM files, which would be read as one set with these: "
                f"{listing(others, 3)}. Choose another folder."
            )
    elif path.suffix.lower() in SUFFIXES and not path.is_dir():
        folder, writers = path.parent, {path.name: partial(write_netcdf_fields, fields, progress)}
    else:
        raise InputError(f"{path}: name a file that ends in .nc, or ask for SRM files with --srm.")
    written = [folder / name for name in writers]
    check_spares(written, fields.files)
    try:
        write_files(folder, writers)
    finally:
        fields.close()
    return written


def check_spares(outputs: Collection[Path], inputs: Collection[Path]) -> None:
    kept = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in kept:
            raise InputError(f"{path}: the output would replace this input. Choose another name.")
