"""Measured and HYSPLIT data, at default settings."""

import json
from dataclasses import replace

import pytest
import xarray as xr

import jaxrecon
from reference_cases import run_reference


@pytest.mark.parametrize("weather", ["era40", "era_interim"])
def test_etex(data, weather):
    case = jaxrecon.load_case(data / "etex/case.toml")
    result = jaxrecon.locate(replace(case, fields=xr.load_dataarray(data / f"etex/{weather}.nc")))
    found = jaxrecon.summarise(result)
    low, median, high = (10**value for value in found["parameters"]["log10_amount"]["quantiles"])
    assert found["converged"]
    assert 340 / 1.6 < median < 340 * 1.6
    assert low < 340 < high < 10 * low
    assert found["time_origin"] == "1994-10-21T00:00:00Z"
    assert found["parameters"]["start_h"]["quantiles"][1] == pytest.approx(64, abs=3)


def test_the_hysplit_twins(data, tmp_path):
    case = jaxrecon.load_case(data / "twin/case.toml")
    for table in sorted((data / "twin/cases").glob("[0-9]*.csv")):
        result = jaxrecon.locate(replace(case, samples=jaxrecon.read_samples(table)))
        assert result.attrs["converged"]
        (tmp_path / table.stem).mkdir()
        result.to_netcdf(tmp_path / table.stem / "result.nc", engine="h5netcdf")
    score = json.loads(run_reference("score_twin.py", data / "twin/cases/truth.csv", tmp_path))
    assert score["inside_90"] >= 24
    assert 10 <= score["inside_50"] <= 21
    assert score["bits"] >= 3
