"""One sample whose field is one cell east of the dateline, in every format."""

import gzip
from functools import partial

import numpy as np
import xarray as xr

from model_files import (
    FlexpartRun,
    Sample,
    cdump_bytes,
    write_flexpart_binary,
    write_flexpart_netcdf,
)
from small_case import at

GRID, VALUE = (178.0, 40.0, 0.5, 0.5, 9, 7), 2e-13
SAMPLE = Sample("P", -178.5, 42.0, at(9), at(12))


def one_cell():
    """Over (step, lat, lon), back from the stop. It is at 181.5 E, 42 N, from 06:00 to 09:00."""
    values = np.zeros((4, 7, 9))
    values[1, 4, 7] = VALUE
    return values


def volume(depth):
    return depth * 6_371_000**2 * np.radians(0.5) * np.diff(np.sin(np.radians([41.75, 42.25])))[0]


def entries(fields):
    series = fields.to_xarray()[0].sel(lat=slice(40, 43)).to_series()
    return {(time, lat, lon % 360): value for (time, lat, lon), value in series[series > 0].items()}


def flexpart_run(**changes):
    def seconds(step, _):
        return one_cell()[None, None, [step]] * 10_800 * volume(300)

    return FlexpartRun([SAMPLE], GRID, 4, seconds)._replace(**changes)


def rewritten(folder, run):
    """As by a program that chooses its own chunks and order of dimensions."""
    path = write_flexpart_netcdf(folder / "grid_time.nc", run)
    dataset = xr.load_dataset(path, decode_times=False).drop_encoding().transpose()
    dataset.to_netcdf(path, engine="h5netcdf")
    return path


FLEXPART = {
    "binary": write_flexpart_binary,
    "big-endian 8-byte binary": partial(write_flexpart_binary, order=">", real="d"),
    "NetCDF": lambda folder, run: write_flexpart_netcdf(folder / "grid_time.nc", run),
    "rewritten NetCDF": rewritten,
}


def _srm(name, place, rows, region="", **keys):
    def write(folder):
        header = f'{place} 20200301 09 20200301 12 0.13E+16 12 3 3 0.50 0.50 "P" {region}\n'
        text = (header + rows).encode()
        (folder / name).write_bytes(gzip.compress(text, mtime=0) if "gz" in name else text)
        return folder, {"coordinates": "centre"} | keys

    return write


def _cdump(packed):
    def write(folder):
        steps = 7 * one_cell()[:, None, None]
        (folder / "P.cdump").write_bytes(cdump_bytes(SAMPLE, GRID, steps, packed=packed))
        (folder / "CONTROL").write_text("20 03 01 12\n")
        return folder, {"released": 7}

    return write


WRITERS = {
    "SRM of con2srs": _srm("P.srm", "-178.5 42", "42.0 -178.5 2 0.26E+03\n", "178 40 9 7"),
    "SRM of CWAO": _srm("P.txt.gz", "42 -178.5", "42 181.5 0 0 0\n42 181.5 1 2.6E+02 1E+02\n"),
    "SRM of corners": _srm("P.txt", "-178.5 42", "41.75 -178.75 2 260\n", coordinates="corner"),
    "packed cdump": _cdump(True),
    "unpacked cdump": _cdump(False),
} | {
    f"FLEXPART {name}": lambda folder, write=write: (write(folder, flexpart_run()), {})
    for name, write in FLEXPART.items()
}
