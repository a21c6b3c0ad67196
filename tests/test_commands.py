"""The commands, their files and their exit statuses."""

import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

from jaxrecon.cli import app
from jaxrecon.simulate.paper import TRUTH
from jaxrecon.simulate.spectrum import ore_lines
from small_case import small_samples, write_small_case

OUTPUTS = ["report.html", "result.nc", "summary.json"]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_locate_writes_its_files_and_keeps_text_as_text(tmp_path):
    case = write_small_case(tmp_path)
    case.write_text('note = "<script>alert(1)</script>"\n' + case.read_text())
    other = tmp_path / "other.csv"
    small_samples().assign(station=[r"$\x$", "<b>", *"RSTU"])[:5].to_csv(other, index=False)
    outcome = run("locate", case, "--out", tmp_path / "out", "--samples", other, "--seed", 3)
    assert (outcome.exit_code, outcome.stderr) == (0, "")
    assert re.search(r"Start \(UTC\) +2020-03-01 \d\d:\d\d", outcome.stdout)
    assert names(tmp_path / "out") == OUTPUTS

    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 4
    assert "&lt;script&gt;" in page
    assert not re.search("<script|https?://", page)
    with xr.open_datatree(tmp_path / "out/result.nc") as result:
        assert (result.attrs["seed"], result["observed_data"].sizes["sample"]) == (3, 5)
        hashes = json.loads(result.attrs["input_hashes"])
        assert hashes["samples"] == hashlib.sha256(other.read_bytes()).hexdigest()
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["converged"] is True
    assert list(summary["parameters"]) == ["lon", "lat", "start_h", "log10_amount"]


def test_collapsed_weights_exit_with_3_and_still_write(tmp_path):
    case = write_small_case(tmp_path)
    case.write_text(case.read_text().replace("model_error = 0.2", "model_error = 0"))
    small_samples().assign(uncertainty=1e-3).to_csv(tmp_path / "samples.csv", index=False)
    outcome = run("locate", case, "--out", tmp_path / "out", "--method", "published")
    assert outcome.exit_code == 3
    assert "weights have collapsed" in outcome.stdout
    assert json.loads((tmp_path / "out/summary.json").read_text())["converged"] is False


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "lonn = [1, 2]"}, r"case\.toml: unknown key source\.lonn\. Did you mean lon\?"),
        ({"source": "lat = [45, 41]"}, r"case\.toml, source: lat .*lower bound first"),
        ({"source": "lat = [nan, 41]"}, r"case\.toml, source: lat is"),
        ({"source": 'lat = "north"'}, r"case\.toml: source\.lat is 'north'"),
        (
            {"source": "lon = [100, 110]"},
            r"case\.toml: source\.lon .*outside the fields in .*srs\.nc",
        ),
        (
            {"source": "time = [2020-03-01T09:00:00Z, 2020-03-01T02:00:00Z]"},
            r"case\.toml.*later stop",
        ),
        ({"source": 'release = "constant"'}, r"case\.toml.*amount does not go with"),
        ({"source": "lon = ["}, r"case\.toml: cannot be read"),
        ({"source": "[sampler]\nerror_target = 0"}, r"case\.toml, sampler: error_target is 0"),
        ({"srs": '"missing.nc"'}, r"missing\.nc: no such file"),
        ({"srs": '"samples.csv"'}, r"samples\.csv"),
        ({"srs": '{ path = "srs.nc", centre = true }'}, r"unknown key srs\.centre"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(tmp_path, options, message):
    outcome = run("locate", write_small_case(tmp_path, **options), "--out", tmp_path / "out")
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert re.fullmatch(f"Error: .*{message}.*\n", outcome.stderr)
    assert not (tmp_path / "out").exists()


def test_a_cut_off_netcdf_file_and_an_unusable_folder(tmp_path):
    case = write_small_case(tmp_path)
    assert "not a writable folder" in run("locate", case, "--out", case / "out").stderr
    (tmp_path / "srs.nc").write_bytes((tmp_path / "srs.nc").read_bytes()[:5000])
    outcome = run("locate", case, "--out", tmp_path / "out")
    assert outcome.exit_code == 2
    assert "srs.nc: cannot be read" in outcome.stderr


def test_a_failed_write_leaves_the_earlier_results_whole(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("jaxrecon.report.page.render_page", full_disk)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/result.nc").write_text("earlier")
    outcome = run("locate", write_small_case(tmp_path), "--out", tmp_path / "out")
    assert outcome.exit_code == 2
    assert "No space left" in outcome.stderr
    assert names(tmp_path / "out") == ["result.nc"]
    assert (tmp_path / "out/result.nc").read_text() == "earlier"


def test_the_demo_finds_its_source_and_lines_and_never_overwrites_an_edit(tmp_path):
    command = [Path(sys.executable).with_name("jaxrecon"), "demo", "--out", tmp_path]
    assert "Simulated" in subprocess.run(command, check=True, capture_output=True, text=True).stdout
    inputs = ["case.toml", "spectra.toml", "spectra", "samples.csv", "spectrum.csv", "srs.nc"]
    assert names(tmp_path) == sorted([*inputs, ".demo.json", "spectrum", *OUTPUTS])
    found = json.loads((tmp_path / "summary.json").read_text())
    assert found["information_gain"] > 3
    for name, true in {
        "lon": TRUTH.lon,
        "lat": TRUTH.lat,
        "start_h": 21.5,
        "log10_amount": 12.3,
    }.items():
        low, _, high = found["parameters"][name]["quantiles"]
        assert low < true < high

    assert "Simulated data" in (tmp_path / "spectrum/report.html").read_text(encoding="utf-8")
    peaks = pd.read_csv(tmp_path / "spectrum/peaks.csv")
    energies, areas = np.array(list(ore_lines().items())).T
    distances = abs(peaks["energy"].to_numpy()[:, None] - energies[None])
    assert (distances.min(0) < 0.6).mean() > 0.9
    assert (distances.min(1) > 0.6).sum() <= 3
    strong = (areas > 3000) & (energies > 200)  # Below that, U-235 and Ra-226 overlap.
    assert peaks["area"][distances.argmin(0)[strong]].tolist() == pytest.approx(areas[strong], 0.08)

    for name, addition in {
        "case.toml": "model_error = 0.1\n",
        "samples.csv": "\n",
        "spectrum.csv": "2621.6,1\n",
    }.items():
        original = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(edited := original + addition.encode())
        outcome = run("demo", "--out", tmp_path)
        assert outcome.exit_code == 2
        assert f"{name} is not the demo's own" in outcome.stderr
        assert (tmp_path / name).read_bytes() == edited
        (tmp_path / name).write_bytes(original)


@pytest.mark.parametrize("converged", [(False, True), (True, False)])
def test_a_half_of_the_demo_that_does_not_converge_spares_the_other(
    monkeypatch, tmp_path, converged
):
    outcomes = list(converged)
    monkeypatch.setattr("jaxrecon.simulate.demo.write_demo", lambda folder, _: folder)
    for job in ("locate_and_save", "fit_and_save"):
        monkeypatch.setattr(f"jaxrecon.cli.jobs.{job}", lambda *_, **__: outcomes.pop())
    assert (run("demo", "--out", tmp_path).exit_code, outcomes) == (3, [])


def test_help_does_not_import_jax():
    code = (
        "import sys; from jaxrecon.cli import app;"
        "app(['spectrum', '--help'], standalone_mode=False); sys.exit('jax' in sys.modules)"
    )
    assert b"calibration" in subprocess.check_output([sys.executable, "-c", code])
