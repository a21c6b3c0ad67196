"""The demo's inputs: the source paper's stations (its section 4) and an ore, both simulated."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.analysis.decay import HALF_LIVES
from jaxrecon.io.errors import InputError
from jaxrecon.io.output import write_files
from jaxrecon.simulate.source import Release, collections, invented_fields, measure
from jaxrecon.simulate.spectrum import uranium_ore

TRUTH = Release(lon=128.6, lat=41.7, start=datetime(2013, 4, 6, 21, 30), amount=2e12)
SPECTRUM_NOTE = (
    "Simulated data: the main lines of a uranium ore, in an invented germanium detector."
)

_CASE = f"""\
# Edit this case, then run: jaxrecon locate case.toml --out my-result
note = "Simulated data: an invented wind, and an invented release of {TRUTH.amount:.0e} Bq at \
{TRUTH.lon} E, {TRUTH.lat} N on {TRUTH.start:%Y-%m-%d %H:%M} UTC. Only the stations, sampling \
periods and backgrounds are real."
samples = "samples.csv"
srs = "srs.nc"

[source]
release = "instant"  # Or "constant", with a rate in Bq/s in place of the amount.
lon = [120.0, 145.0]
lat = [32.0, 48.0]
time = [2013-04-06T00:00:00Z, 2013-04-09T00:00:00Z]
amount = [1e9, 1e15]  # Bq

[likelihood]
# By default the size of the transport model's error is inferred. For the paper's likelihood:
# model_error = 0.1
"""


def paper_samples() -> pd.DataFrame:
    """The paper's 11 collections, not yet measured."""
    backgrounds = ("threshold", "background_mean", "background_sigma")
    takasaki = dict(zip(backgrounds, (0.0688, 0.0244, 0.85), strict=True))
    ussuriysk = dict(zip(backgrounds, (0.0749, 0.0194, 1.61), strict=True))
    return pd.concat(
        [
            collections("RN38", 139.1, 36.3, "2013-04-07T07:00", 6, **takasaki),
            collections("RN58", 132.0, 44.2, "2013-04-07T12:00", 5, **ussuriysk),
        ],
        ignore_index=True,
    ).assign(nuclide="Xe-131m")


def demo_inputs(cell: float = 0.25, step: str = "1h") -> tuple[pd.DataFrame, xr.DataArray]:
    """The sample table and the fields. The paper's resolution is 0.1 degrees and 15 minutes."""
    lats, lons = np.arange(32, 48 + cell / 2, cell), np.arange(120, 145 + cell / 2, cell)
    return observe(paper_samples(), lats, lons, step)


def observe(
    samples: pd.DataFrame, lats: np.ndarray, lons: np.ndarray, step: str
) -> tuple[pd.DataFrame, xr.DataArray]:
    """What the samples measure of the demo's release, and their fields."""
    edges = pd.date_range("2013-04-06T00:00", "2013-04-10T07:00", freq=step)
    fields = invented_fields(samples, edges, lats, lons)
    rng = np.random.default_rng(0)
    return measure(
        samples, fields, TRUTH, rng, scatter=0.1, half_life=HALF_LIVES["Xe-131m"]
    ), fields


def write_demo(folder: Path) -> Path:
    """Write the inputs and return the case file. Edited files are never replaced."""
    samples, fields = demo_inputs()
    table = samples.to_csv(index=False, date_format="%Y-%m-%dT%H:%MZ", lineterminator="\n")
    spectrum = uranium_ore(np.random.default_rng(0)).to_dataframe().to_csv(lineterminator="\n")
    texts = {"case.toml": _CASE, "samples.csv": table, "spectrum.csv": spectrum}
    foreign = [
        name
        for name, text in texts.items()
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode()
    ]
    if (folder / "srs.nc").exists() and not (folder / "case.toml").exists():
        foreign.append("srs.nc")
    if foreign:
        command = "spectrum" if foreign[0] == "spectrum.csv" else "locate"
        raise InputError(
            f"{folder / foreign[0]} is not the demo's own, so it is left alone. Run it with "
            f"jaxrecon {command}, or give the demo another folder with --out."
        )
    fields.encoding = {"zlib": True, "complevel": 1, "chunksizes": (1, *fields.shape[1:])}
    writers = {name: lambda path: path.write_bytes(texts[path.name].encode()) for name in texts}
    write_files(
        folder,
        {
            **writers,
            "srs.nc": lambda path: fields.to_netcdf(path, engine="h5netcdf"),
        },
    )
    return folder / "case.toml"
