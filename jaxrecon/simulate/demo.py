"""The demo's inputs: a particulate release as two stations' spectra, and an ore."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.analysis.methods import silent
from jaxrecon.analysis.sources.decay import half_life_of
from jaxrecon.analysis.spectra.concentrations import concentrations
from jaxrecon.io.conversion import write_fields
from jaxrecon.io.errors import InputError, reading
from jaxrecon.io.fields import Fields
from jaxrecon.io.output import file_sha256, write_files
from jaxrecon.io.sample_writer import sample_text
from jaxrecon.simulate.paper import TRUTH, paper_fields, paper_samples
from jaxrecon.simulate.source import plume_of
from jaxrecon.simulate.spectrum import uranium_ore
from jaxrecon.simulate.station import Station

NUCLIDE = "Ba-140"
SPECTRUM_NOTE = (
    "Simulated data: the main lines of a uranium ore, in an invented germanium detector."
)
_OWN_FILES = ".demo.json"  # The SHA-256 of each file as the demo left it.
_SCATTER = 0.2  # Of the true concentrations about the fields', in logarithms.

_CASE = f"""\
note = "Simulated data: an invented wind, an invented release of {TRUTH.amount:.0e} Bq of \
{NUCLIDE} at {TRUTH.lon} E, {TRUTH.lat} N on {TRUTH.start:%Y-%m-%d %H:%M} UTC, and invented \
spectra. Only the stations' places and sampling periods are real."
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
_CASES = {
    "case.toml": "# Edit this case, then run: jaxrecon locate case.toml --out my-result\n"
    f"# Its table is from: jaxrecon concentrations spectra --nuclide {NUCLIDE} --out samples.csv\n"
    f'samples = "samples.csv"\n{_CASE}',
    "spectra.toml": "# The same case, straight from the stations' spectra.\n"
    f'spectra = {{ path = "spectra", nuclide = "{NUCLIDE}" }}\n{_CASE}',
}


def write_demo(folder: Path, progress: Callable[[str], object] = silent) -> Path:
    """Write the inputs and the spectra's table, and return the case. Edits are never replaced."""
    samples, rng = paper_samples(), np.random.default_rng(0)
    spectra = [f"spectra/{name}.phd" for name in samples["id"]]
    names = [*_CASES, "samples.csv", "spectrum.csv", "srs.nc", *spectra]
    _refuse_foreign_files(folder, names)

    progress("Simulating the release")
    fields = _fields(samples)
    plume = 1e3 * plume_of(samples, fields, TRUTH, half_life_of(NUCLIDE))
    plume *= rng.lognormal(0, _SCATTER, plume.size)
    messages = [
        Station().message(sample, {NUCLIDE: value}, rng)
        for sample, value in zip(samples.to_dict("records"), plume, strict=True)
    ]
    ore = uranium_ore(np.random.default_rng(0)).to_dataframe().to_csv(lineterminator="\n")
    try:
        write_fields(Fields(fields), folder / "srs.nc")
        _write(folder, _CASES | {"spectrum.csv": ore} | dict(zip(spectra, messages, strict=True)))
        table = concentrations([folder / name for name in spectra], NUCLIDE, progress=progress)
        table.insert(2, "lon", samples["lon"])
        table.insert(3, "lat", samples["lat"])
        _write(folder, {"samples.csv": sample_text(table)})
    finally:  # So that the demo can run again after an interruption.
        _write(folder, {_OWN_FILES: json.dumps(_digests(folder, names))})
    return folder / "case.toml"


def _fields(samples: pd.DataFrame) -> xr.DataArray:
    fields = paper_fields(samples, np.linspace(32, 48, 65), np.linspace(120, 145, 101), "1h")
    labels = {"station": "station", "station_lon": "lon", "station_lat": "lat", "stop": "stop"}
    return fields.assign_coords(
        {own: ("sample", samples[name].to_numpy()) for own, name in labels.items()}
    )


def _write(folder: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        path = folder / name
        write_files(
            path.parent, {path.name: lambda aside, text=text: aside.write_bytes(text.encode())}
        )


def _digests(folder: Path, names: list[str]) -> dict[str, str]:
    paths = {name: folder / name for name in names if (folder / name).is_file()}
    return {name: file_sha256(path) for name, path in paths.items()}


def _refuse_foreign_files(folder: Path, names: list[str]) -> None:
    with reading(record := folder / _OWN_FILES, "list of the demo's files"):
        own = json.loads(record.read_text()) if record.exists() else {}
        foreign = [
            name for name, digest in _digests(folder, names).items() if own.get(name) != digest
        ]
    if foreign:
        command = "spectrum" if foreign[0].startswith(("spectrum", "spectra/")) else "locate"
        raise InputError(
            f"{folder / foreign[0]} is not the demo's own, so it is left alone. Run it with "
            f"jaxrecon {command}, or give the demo another folder with --out."
        )
