"""`jaxrecon spectrum`: its files, its words and its exit statuses."""

import hashlib
import json
import re
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
from typer.testing import CliRunner

import jaxrecon
from jaxrecon.cli import app
from jaxrecon.report.spectrum_plots import residuals
from jaxrecon.simulate.spectrum import simulate_spectrum

CENTRES = -2.5 + 0.5 * np.arange(300)
LINES = {40.0: 3000, 75.0: 8000, 110.0: 1500}
OUTPUTS = ["peaks.csv", "report.html", "result.nc", "summary.json"]
COLUMNS = ["energy", "energy_sd", "area", "area_sd", "probability"]


def run(file, out, *options):
    arguments = ["spectrum", file, "--out", out, *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def write_counts(path, lines=LINES):
    counts = simulate_spectrum(CENTRES, lines, 50, lambda _: 2.0, np.random.default_rng(0))
    path.write_text("channel,counts\n" + "".join(f"{i},{n}\n" for i, n in enumerate(counts.values)))
    return path


def read_summary(folder):
    return json.loads((folder / "summary.json").read_text(), parse_constant=pytest.fail)


def read_page(folder):
    """Without the images, whose code can spell anything."""
    page = (folder / "report.html").read_text(encoding="utf-8")
    return re.sub(r'data:image/png[^"]*', "IMAGE", page)


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("analysed")
    file, out = write_counts(folder / "<script>.csv"), folder / "out"
    outcome = run(file, out, "--calibration", "-2.5,0.5", "--line", 75, "--line", 92.5, "--seed", 3)
    assert (outcome.exit_code, outcome.stderr) == (0, "")
    return file, out, outcome.stdout


@pytest.fixture
def result(analysed):
    with xr.open_datatree(analysed[1] / "result.nc") as stored:
        return stored.load()


def test_the_tables_hold_the_lines(analysed):
    _, out, printed = analysed
    assert names(out) == ["lines.csv", *OUTPUTS]
    peaks, lines = pd.read_csv(out / "peaks.csv"), pd.read_csv(out / "lines.csv")
    assert list(peaks)[:5] == COLUMNS
    assert peaks["energy"].tolist() == pytest.approx(list(LINES), abs=0.15)
    assert (abs(peaks["area"] - list(LINES.values())) < 4 * peaks["area_sd"]).all()
    assert lines["energy"].tolist() == [75, 92.5]
    assert lines["area"][0] == pytest.approx(8000, 0.05)
    assert 10 < lines["upper_limit"][1] < 120  # The background's noise is about 20 counts.

    summary = read_summary(out)
    assert (summary["converged"], summary["energy_unit"]) == (True, "keV")
    assert summary["energy_range"] == pytest.approx([-2.75, 147.25])
    assert [peak["area"] for peak in summary["peaks"]] == pytest.approx(list(peaks["area"]), 1e-9)
    assert summary["lines"][1]["upper_limit"] == pytest.approx(lines["upper_limit"][1], 1e-9)
    assert re.search(rf"(?m)^ *7[45]\.\d+ ± 0\.0\d+ +{peaks['area'][1]:.0f} ± \d+ ", printed)
    assert re.search(r"(?s)3 peaks .*Named lines.* 92\.5 .*Converged .*R-hat .*ESS", printed)


def test_the_page_is_offline_and_keeps_text_as_text(analysed):
    file, out, _ = analysed
    page = read_page(out)
    assert page.count("IMAGE") == 2
    assert not re.search('<script>.csv|(src|href)="(?!IMAGE)', page)
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    for text in ("&lt;script&gt;.csv", "<td>92.5</td>", "seed 3", "[-2.5, 0.5]", digest):
        assert text in page


def test_a_reopened_result_gives_the_same_files(analysed, result, tmp_path):
    for name in jaxrecon.save(result, tmp_path)[1:]:
        assert (tmp_path / name).read_bytes() == (analysed[1] / name).read_bytes()


def test_compression_loses_nothing_and_json_has_no_nan(result, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxrecon.io.result_file._COMPRESSED_BYTES", 100)
    result.attrs["r_hat"] = np.inf
    result["peaks/ess"] = result["peaks/ess"] * np.nan
    jaxrecon.save(result, tmp_path)
    summary = read_summary(tmp_path)
    assert (summary["r_hat"], summary["peaks"][0]["ess"]) == (None, None)
    with xr.open_datatree(tmp_path / "result.nc") as stored:
        assert stored["posterior/atom_area"].encoding["zlib"]
        xr.testing.assert_identical(stored, result)


@pytest.mark.parametrize(("least", "number"), [(None, 2), (0.1, 3), (0.9, 1)])
def test_the_least_probability_chooses_the_rows(result, tmp_path, least, number):
    certain = result["peaks"].to_dataset().query(peak="probability > 0.5")
    result["peaks"] = certain.assign(probability=("peak", [0.2, 1, 0.5]))
    jaxrecon.save(result, tmp_path, min_probability=least)
    assert len(pd.read_csv(tmp_path / "peaks.csv")) == number
    assert (
        len(read_summary(tmp_path)["peaks"]) == read_page(tmp_path).count("<tr><td>") - 3 == number
    )
    assert result.attrs["min_probability"] == 0.5


def test_a_result_without_peaks_has_a_header_and_reopens(result, tmp_path):
    empty = result.copy()
    for group in ("peaks", "posterior"):
        empty[group] = result[group].to_dataset().isel(peak=slice(0)).drop_encoding()
    empty["peaks/note"] = empty["peaks/note"].astype(object)
    jaxrecon.save(empty, tmp_path)
    peaks = pd.read_csv(tmp_path / "peaks.csv")
    assert (list(peaks)[:5], len(peaks)) == (COLUMNS, 0)
    assert "No peaks" in read_page(tmp_path)
    with xr.open_datatree(tmp_path / "result.nc") as stored:
        xr.testing.assert_identical(stored, empty)


def test_uncalibrated_and_unconverged_over_an_earlier_run(analysed, tmp_path, monkeypatch):
    demanding = partial(jaxrecon.Gibbs, min_ess=10**5)
    monkeypatch.setattr("jaxrecon.analysis.spectra.settings.Gibbs", demanding)
    out = shutil.copytree(analysed[1], tmp_path / "out")
    options = ("--max-sweeps", 600, "--range", 120, 260, "--fwhm", 4, "--min-probability", 0.9)
    outcome = run(analysed[0], out, *options)
    assert outcome.exit_code == 3
    assert "Not converged: the budget ended after 600 sweeps" in outcome.stdout
    assert names(out) == OUTPUTS
    summary = read_summary(out)
    assert (summary["converged"], summary["min_probability"]) == (False, 0.9)
    assert [peak["energy"] for peak in summary["peaks"]] == pytest.approx([155, 225], abs=0.3)
    tables = [(out / name).read_text() for name in ("peaks.csv", "summary.json")]
    for text in (outcome.stdout, read_page(out), *tables):
        assert "channel" in text
        assert "keV" not in text


def test_the_users_own_files_are_left_alone(analysed, result, tmp_path):
    file = shutil.copy(analysed[0], tmp_path / "lines.csv")
    outcome = run(file, tmp_path, "--line", 85)
    assert (outcome.exit_code, names(tmp_path)) == (2, ["lines.csv"])
    assert "would replace the spectrum itself" in outcome.stderr
    with pytest.raises(jaxrecon.InputError, match="would replace the spectrum itself"):
        jaxrecon.save(result, tmp_path)
    jaxrecon.save(result.drop_nodes("lines"), tmp_path)
    assert file.read_bytes() == analysed[0].read_bytes()


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        ((r"\n7,\d+", "\n7,-3"), "", r"counts\.csv, row 9: the count is -3"),
        ((r"\n7,\d+", "\n7,nan"), "", r"counts\.csv, row 9: .*(finite|number)"),
        ((r"\n7,\d+", "\n7,inf"), "", r"counts\.csv, row 9: .*(finite|number)"),
        ((r"(?s).+", "$SPEC_ID:\ncut\n$DATA:\n0 299\n" + "5\n" * 99), "", r"counts\.csv.*cut"),
        (None, "--range 400 500", "the range 400 to 500 channels is empty"),
        (None, "--range 90 20", "The range is 90 to 20"),
        (None, "--calibration=-2.570,-0.4", r"calibration -2\.57,-0\.4.*not increasing"),
        (None, "--calibration 0,1,-0.01", "not increasing"),
        (None, "--calibration 0,one", "--calibration is '0,one'. Give numbers"),
        (None, "--calibration 0.4", "two or more finite numbers"),
        (None, "--fwhm 1,2,3,4", "--fwhm is '1,2,3,4'"),
        (None, "--line 900", "The line at 900 is outside"),
        (None, "--record 2", "there is no record 2"),
        (None, "--max-sweeps 0", "max_sweeps is 0"),
        (None, "--min-probability 50", "min_probability is 50"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(tmp_path, edit, options, message):
    file = write_counts(tmp_path / "counts.csv")
    if edit:
        file.write_text(re.sub(*edit, file.read_text()))
    outcome = run(file, tmp_path / "out", *options.split())
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert re.fullmatch(f"Error: .*{message}.*\n", outcome.stderr)
    assert not (tmp_path / "out").exists()


def test_a_simulated_line_has_its_area_width_tail_and_step():
    def simulate(**shape):
        rng = np.random.default_rng(0)
        return simulate_spectrum(CENTRES, {75: 1e12}, 0, lambda e: e / 37.5, rng, **shape) / 1e12

    line = scipy.stats.norm(75, 2 / 2.35482)
    masses = line.cdf(CENTRES + 0.25) - line.cdf(CENTRES - 0.25)
    np.testing.assert_allclose(simulate(), masses, atol=3e-6)
    mean = (simulate(tail=0.25) * CENTRES).sum()
    assert mean == pytest.approx(75 - 0.2 * 1.5 * line.std(), abs=1e-3)
    steps = simulate(step=0.01).sel(energy=[20, 130])
    np.testing.assert_allclose(steps, [0.01 * line.pdf(75) * 0.5, 0], rtol=1e-3)


def test_residuals_are_poisson_deviances():
    counts, expected = np.array([0, 3, 90]), np.array([2, 0.1, 100])
    ratio = scipy.stats.poisson.logpmf(counts, counts) - scipy.stats.poisson.logpmf(
        counts, expected
    )
    np.testing.assert_allclose(residuals(counts, expected), np.sqrt(2 * ratio) * [-1, 1, -1])
