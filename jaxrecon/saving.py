"""A result as an output folder."""

import json
from pathlib import Path

import xarray as xr

from jaxrecon.io.output import write_files
from jaxrecon.report.page import render_page
from jaxrecon.report.summary import summarise


def save(result: xr.DataTree, folder: Path | str) -> None:
    """Write result.nc, summary.json and, for a source, report.html: all of them, or none."""
    summary = json.dumps(summarise(result), indent=1, allow_nan=False)
    writers = {
        "result.nc": lambda path: result.to_netcdf(path, engine="h5netcdf"),
        "summary.json": lambda path: path.write_text(summary + "\n"),
    }
    if result.attrs.get("kind") == "source":
        writers["report.html"] = lambda path: path.write_text(render_page(result), encoding="utf-8")
    write_files(Path(folder), writers)
