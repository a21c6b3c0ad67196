"""The commands that convert and show files."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import jaxrecon
from jaxrecon import Fields, read_fields, write_fields
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.cli import app
from one_cell import WRITERS, entries
from small_case import at, small_fields, small_samples, write_small_case
from test_footprints import winds


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_converted_fields_keep_their_values_and_what_was_assumed(tmp_path):
    (tmp_path / "srm").mkdir()
    folder, keys = WRITERS["SRM of corners"](tmp_path / "srm")
    asked = run("convert", folder, "--out", tmp_path / "srs.nc")
    assert (asked.exit_code, "--coordinates" in asked.output) == (2, True)
    options = ["--coordinates", "corner", "--no-decay-applied"]
    assert run("convert", folder, "--out", tmp_path / "srs.nc", *options).exit_code == 0
    assert entries(read_fields(tmp_path / "srs.nc")) == entries(read_fields(folder, **keys))

    (tmp_path / "samples.csv").write_text("station,stop,value,unit\nP,2020-03-01 12:00,1,mBq/m3\n")
    (tmp_path / "case.toml").write_text('samples = "samples.csv"\nsrs = "srs.nc"\n')
    assumed = json.loads(
        json.dumps(prepare(jaxrecon.load_case(tmp_path / "case.toml")).assumptions)
    )
    assert "only assumed to count from 1" in assumed.pop("doubt")
    assert assumed == {"format": "SRM", "coordinates_are": "corner", "first_index": 1} | {
        "released": 1.3e15,
        "decay_applied": 0,
        "regridded": 0,
        "half_life_applied": None,
    }


def test_stored_blocks_hold_any_array(tmp_path):
    values = np.random.default_rng(0).random((2, 19, 50, 101)).astype("f4")
    values[values < 0.5] = values[:, 8:16] = values[1, :, :48] = 0
    coords = {
        "time": [at(hour) for hour in range(19)],
        "lat": 60 - np.arange(50),
        "lon": range(101),
    }
    array = xr.DataArray(values, {"sample": ["a", "b"]} | coords, attrs={"units": "m-3"})
    write_fields(Fields(array), tmp_path / "srs.nc")
    np.testing.assert_array_equal(xr.load_dataset(tmp_path / "srs.nc")["srs"], values[:, :, ::-1])


def test_a_case_gives_srm_headers_what_the_fields_lack(tmp_path):
    case = write_small_case(tmp_path)
    assert (
        "needs the sample's stop"
        in run("convert", tmp_path / "srs.nc", "--srm", "--out", tmp_path / "srm").output
    )
    assert "make the rest zero" in run("convert", case, "--srm", "--out", tmp_path / "srm").output
    assert not (tmp_path / "srm").exists()
    small_samples().assign(start=at(0), stop=at(12)).to_csv(tmp_path / "samples.csv", index=False)
    done = run("convert", case, "--srm", "--out", tmp_path / "srm")
    assert 'coordinates = "centre"' in done.output
    again = read_fields(tmp_path / "srm", coordinates="centre").to_xarray()
    np.testing.assert_array_equal(again, small_fields())
    assert again["station"].values.tolist() == list("PQRSTU")


def test_a_failed_conversion_loses_nothing(tmp_path):
    write_small_case(tmp_path)
    before = (tmp_path / "srs.nc").read_bytes()
    (-small_fields()).to_netcdf(tmp_path / "bad.nc", engine="h5netcdf")
    for source, out, message in [
        ("srs.nc", "srs.nc", "would replace this input"),
        ("bad.nc", "srs.nc", "the sensitivity is -"),
        ("srs.nc", "samples.csv", "ends in .nc"),
    ]:
        result = run("convert", tmp_path / source, "--out", tmp_path / out)
        assert (result.exit_code, message in result.output) == (2, True)
    assert (tmp_path / "srs.nc").read_bytes() == before
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize("kind", WRITERS)
def test_inspect_shows_the_cell_and_asks_for_what_is_missing(tmp_path, kind):
    path, keys = WRITERS[kind](tmp_path)
    options = [part for key, value in keys.items() for part in (f"--{key}", value)]
    stated, bare = run("inspect", path, *options), run("inspect", path)
    assert stated.output.split()[-4:-1] == ["2e-13", "2020-03-01T07:30Z", "42"]
    assert (bare.exit_code, "Needed:" in bare.output) == (0, bool(keys))
    assert "Needed:" not in stated.output


def test_inspect_a_case_and_each_other_kind_of_file(tmp_path):
    case = write_small_case(tmp_path, "lat = [41, 44]")
    shown = " ".join(run("inspect", case).output.split())
    assert "Prior of lon 10 to 18 (assumed" in shown
    assert "Prior of lat 41 to 44 Prior" in shown
    winds().to_netcdf(tmp_path / "winds.nc", engine="h5netcdf")
    (tmp_path / "sites.csv").write_text("name;lon;lat\nMine;1;2\n")
    (tmp_path / "counts.csv").write_text("counts\n" + "3\n" * 20)
    (tmp_path / "titled.csv").write_text(
        "Name,Value\nLat,5\nchannel,counts\n" + "".join(f"{n},3\n" for n in range(20))
    )
    (tmp_path / "efficiency.csv").write_text("keV,eff,sd\n100,0.1,0\n")
    (tmp_path / "result").mkdir()
    shutil.copy(Path(__file__).with_name("data") / "evidence.nc", tmp_path / "result/result.nc")
    small_samples().iloc[:, :6].to_csv(tmp_path / "planned.csv", index=False)
    for name, words in {
        "samples.csv": "Detections 3",
        "planned.csv": "Samples 6",
        "srs.nc": "12 steps of 1 h",
        "winds.nc": "31 by 16 nodes",
        "sites.csv": "Mine 1 2",
        "counts.csv": "60 counts in 20 channels",
        "titled.csv": "60 counts in 20 channels",
        "efficiency.csv": "100 0.1 0",
        "result": "ln Z = ",
        "absent": "no such file",
    }.items():
        assert words in " ".join(run("inspect", tmp_path / name).output.split())


def test_converting_does_not_load_jax(tmp_path):
    path, _ = WRITERS["FLEXPART binary"](tmp_path)
    arguments = ["convert", str(path), "--out", str(tmp_path / "srs.nc")]
    code = f"import sys; from jaxrecon.cli import app; app({arguments}, standalone_mode=False);"
    subprocess.run([sys.executable, "-c", code + "assert 'jax' not in sys.modules"], check=True)
