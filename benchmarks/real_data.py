"""ETEX under both weather analyses, and the score of the 30 HYSPLIT cases, at default settings."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import xarray as xr

import jaxrecon
from jaxrecon.report.summary import as_text
from reference_cases import data_folder, run_reference

WEATHER = ("era40", "era_interim")


def locate_etex(weather, release="constant"):
    """Any other `weather` than the two is the ensemble of both."""
    folder = data_folder() / "source/etex"
    case = jaxrecon.load_case(folder / "case.toml")
    fields = {name: xr.load_dataarray(folder / f"{name}.nc") for name in WEATHER}
    source = replace(case.source, release=release)
    return jaxrecon.locate(replace(case, fields=fields.get(weather, fields), source=source))


def share_near_the_truth(result):
    """Of a profile's mean amount, within 6 h of ETEX's release."""
    amount = result["profile"]["amount"]
    return float(
        amount.sel(time=slice("1994-10-23T10:00:00", "1994-10-24T10:00:00")).sum() / amount.sum()
    )


def twin_footprints():
    folder = data_folder() / "source/twin"
    return jaxrecon.footprints(folder / "winds.nc", folder / "cases/00.csv")


def score_twins(results, fields=None):
    """With HYSPLIT's own fields, unless others are given."""
    folder = data_folder() / "source/twin"
    case, converged = jaxrecon.load_case(folder / "case.toml"), 0
    case = replace(case, fields=fields or case.fields)
    for table in sorted((folder / "cases").glob("[0-9]*.csv")):
        result = jaxrecon.locate(replace(case, samples=jaxrecon.read_samples(table)))
        converged += result.attrs["converged"]
        (results / table.stem).mkdir()
        result.to_netcdf(results / table.stem / "result.nc", engine="h5netcdf")
    score = run_reference("score_twin.py", folder / "cases/truth.csv", results)
    return json.loads(score) | {"converged": converged}


if __name__ == "__main__":
    for weather in WEATHER:
        print(weather, as_text(locate_etex(weather)), sep="\n")
    for name, fields in (("HYSPLIT", None), ("winds alone", twin_footprints())):
        with tempfile.TemporaryDirectory() as work:
            print(name, score_twins(Path(work), fields))
