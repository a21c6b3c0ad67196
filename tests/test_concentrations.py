"""From spectra to the sample table, and on to the source."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from typer.testing import CliRunner

import jaxrecon
from chain import write_messages
from jaxrecon import InputError, concentrations
from jaxrecon.activity.decay import Timing
from jaxrecon.activity.estimate import NetAreas, estimate
from jaxrecon.cli import app
from jaxrecon.simulate.source import collections
from jaxrecon.simulate.spectrum import simulate_spectrum
from jaxrecon.simulate.station import Station
from small_case import at, small_fields, small_samples

DAY = 86_400
EXACT = Station(efficiency_error=0)
SAMPLE = {"id": "A1", "station": "SIM", "start": at(0), "stop": at(24)}


def message(content=None, station=EXACT, seed=0, **sample):
    return station.message(SAMPLE | sample, content or {}, np.random.default_rng(seed))


def saved(path, text):
    path.write_text(text)
    return path


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_decay_factors_give_a_stations_official_result():
    decays = Timing(84_305, 84_162, 86_400, 86_406).decays(53.29 * DAY)
    assert 1e6 * 49_427.6 / (0.04789299 * 0.1052 * 23_866.64 * decays) == pytest.approx(
        5011.85, abs=0.01
    )
    assert Timing(100, 100).decays(100) == pytest.approx(72.13, abs=0.01)
    assert Timing(100, 90, 50, 50).decays(1e18) == pytest.approx(90)


def test_ingrowth_follows_the_decay_equations():
    parent, daughter = np.log(2) / np.array([12.75, 1.68])

    def change(day, state):
        counted = state[1] * (day > 3)
        return [(day < 2) / 2 - parent * state[0], daughter * (state[0] - state[1]), counted]

    solved = integrate.solve_ivp(change, (0, 4), [0, 0, 0], max_step=1e-3).y[2, -1]
    assert Timing(1, 1, 2, 1).daughter_decays(12.75, 1.68) == pytest.approx(solved, rel=2e-3)


def test_a_shared_error_does_not_average_away_over_lines():
    for count, expected in ((1, np.hypot(0.05, 0.01)), (4, np.hypot(0.05, 0.005))):
        ones = np.ones(count)
        areas = NetAreas(1e4 * ones, 1e4 * ones, 100 * ones, 0 * ones)
        result = estimate(areas, ones, 0 * ones, 0.05 * ones, 0.05)
        assert result.sd / result.value == pytest.approx(expected)


@pytest.mark.parametrize(("background", "rate"), [(400, 0.05), (400, 0.01), (6, 0.05)])
def test_the_limits_have_their_stated_rates_for_poisson_counts(background, rate):
    line, rng = np.diff(stats.norm.cdf(np.linspace(-4, 4, 17))), np.random.default_rng(0)
    weights, level = line / (line @ line), background / 7
    null = level * (weights**2).sum(), level * (weights**3).sum()

    def decide(area):
        areas = NetAreas(*np.array([[area, null[0], *null]]).T)
        return estimate(areas, np.ones(1), np.zeros(1), np.zeros(1), rate)

    limits = decide(0.0)
    for truth, expected in ((0, rate), (limits.detection_limit, 0.95)):
        net = (rng.poisson(level + truth * line, (200_000, 16)) - level) @ weights
        assert (net > limits.threshold).mean() == pytest.approx(
            expected, abs=0.15 * rate + 0.015 * bool(truth)
        )
    assert (decide(1.01 * limits.threshold).detected, decide(0.99 * limits.threshold).detected) == (
        True,
        False,
    )


@pytest.mark.parametrize("area", [90, 900])
def test_a_peak_that_only_one_line_has_is_no_detection(area):
    ones = np.ones(3)
    areas = NetAreas(np.array([5, area, -8.0]), 400 * ones, 400 * ones, 0 * ones)
    result = estimate(areas, ones, 0 * ones, 0 * ones, 0.05)
    assert (result.detected, result.used.tolist()) == (False, [True, False, True])


@pytest.mark.slow
def test_blanks_give_unbiased_results_of_the_stated_scatter(tmp_path):
    """The benchmark counts false alarms. Here, a quarter more or less in any sd would show."""
    samples, rng = collections("SIM", 0, 0, "2020-01-01", 40), np.random.default_rng(0)
    write_messages(tmp_path, samples, [{}] * 40, Station(), rng)
    table = concentrations(tmp_path, ["Cs-137", "I-131", "Co-60", "Mn-54"], false_alarm=0.1)
    score = table["net"] / table["threshold"] * stats.norm.isf(0.1)
    assert abs(score.mean()) < 0.25
    assert 0.82 < score.std() < 1.18
    assert (table["detected"] == (table["net"] > table["threshold"])).all()
    assert table["value"].isna().tolist() == (~table["detected"]).tolist()


@pytest.mark.parametrize(
    ("content", "nuclide", "note"),
    [
        ({"I-133": 3000}, "I-133", ""),
        ({"Cs-134": 300, "Cs-137": 100}, "Cs-134", ""),
        ({"Eu-152": 3000, "Co-57": 400}, "Co-57", ""),
        ({"Eu-152": 3000}, "Co-57", ""),
        ({"Se-75": 4000}, "Hg-203", "less Se-75"),
        ({"Ba-140": 3000, "La-140": 1000}, "La-140", "ingrowth from Ba-140"),
    ],
)
def test_decay_several_lines_and_interference(tmp_path, content, nuclide, note):
    row = concentrations(saved(tmp_path / "a.phd", message(content)), nuclide).iloc[0]
    assert row["net"] == pytest.approx(content.get(nuclide, 0), abs=3 * row["net_sd"])
    assert row["net_sd"] < 0.04 * max(content.values())
    assert note in row["note"]


def test_a_blank_takes_off_what_the_detector_always_sees(tmp_path):
    sample = saved(tmp_path / "a.phd", message({"Co-60": 500, "Cs-137": 900}))
    longer = replace(EXACT, counting_h=69, natural=0.2)
    text = message({"Co-60": 500, "Cs-137": 300}, longer, seed=1).replace("SAMPLEPHD", "DETBKPHD")
    blank = saved(tmp_path / "blank.phd", re.sub(r"#Collection\n.*\n", "", text))
    plain = concentrations(sample, "Co-60, Cs-137")
    less = concentrations(tmp_path, "Co-60, Cs-137", blank=blank)
    assert (abs(less["net"] - [0, 600]) < 3 * less["net_sd"]).all()
    assert (less["threshold"] > 1.5 * plain["threshold"]).all()


def test_an_efficiency_table_gives_becquerels_for_a_plain_spectrum(tmp_path):
    centres, rng = np.arange(100, 900, 0.4), np.random.default_rng(0)
    area = 50 * 0.815 * 0.04 * 1e5 * 0.951  # I-131 decays by 4.9 % over the count.
    spectrum = simulate_spectrum(centres, {364.49: area}, 50.0, lambda _: 1.5, rng)
    spectrum.to_dataframe().to_csv(tmp_path / "a.csv")
    saved(tmp_path / "e.csv", "Energy (keV);Efficiency;Uncertainty (%)\n300;0,04;5\n400;0,04;5\n")
    options = [
        "--nuclide",
        "i131",
        "--out",
        tmp_path / "out.csv",
        "--efficiency",
        tmp_path / "e.csv",
    ]
    assert "--live-time" in run("concentrations", tmp_path / "a.csv", *options).output
    assert run("concentrations", tmp_path / "a.csv", *options, "--live-time", 1e5).exit_code == 0
    row = pd.read_csv(tmp_path / "out.csv").iloc[0]
    assert (row["value"], row["unit"]) == (pytest.approx(50, rel=0.015), "Bq")
    assert row["uncertainty"] / row["value"] == pytest.approx(0.051, abs=0.001)

    options += [tmp_path / "a.csv", "--live-time", 1e5, "--blank", tmp_path / "a.csv"]
    assert "--blank-live-time" in run("concentrations", *options).output
    assert run("concentrations", *options, "--blank-live-time", 4e5).exit_code == 0
    assert pd.read_csv(tmp_path / "out.csv")["value"][0] == pytest.approx(0.75 * row["value"], 0.01)


def bare_source(folder, areas, gain=1.0):
    """A Maestro file with nothing else in it, of 1e5 s, and an efficiency of 0.04 throughout."""
    centres, rng = 0.4 * np.arange(4096), np.random.default_rng(0)
    counts = simulate_spectrum(centres, areas, 50.0, lambda _: 1.5, rng).values
    rows = "\n".join(map(str, counts))
    saved(folder / "e.csv", "energy,efficiency,uncertainty\n50,0.04,0.001\n1600,0.04,0.001\n")
    text = f"$MEAS_TIM:\n100000 100000\n$DATA:\n0 4095\n{rows}\n$ENER_FIT:\n0 {0.4 * gain}\n"
    return saved(folder / "a.spe", text), folder / "e.csv"


@pytest.mark.parametrize("gain", [1.002, 0.99, 1.015])
@pytest.mark.parametrize(
    ("nuclide", "lines"),
    [("Cs-137", {661.657: 0.851}), ("Co-60", {1173.23: 0.9985, 1332.49: 0.9998})],
)
def test_a_lone_nuclide_is_measured_when_the_gain_has_drifted(tmp_path, gain, nuclide, lines):
    areas = {energy: 10 * 0.04 * 1e5 * intensity for energy, intensity in lines.items()}
    path, efficiency = bare_source(tmp_path, areas, gain)
    table = concentrations(path, [nuclide, "Mn-54"], efficiency=efficiency, live_time=5)
    assert table["net"].tolist() == [pytest.approx(10, rel=0.02), pytest.approx(0, abs=0.03)]


@pytest.mark.parametrize(("energy", "nuclide", "warned"), [(511, "Sr-85", 0), (690, "Cs-137", 1)])
def test_a_lone_peak_is_not_drawn_to_a_nuclide(tmp_path, energy, nuclide, warned):
    path, efficiency = bare_source(tmp_path, {energy: 4e4})
    table = concentrations(path, nuclide, efficiency=efficiency)
    assert abs(table["net"][0]) < 0.1
    assert sum("scale may be wrong" in one for one in table.attrs["warnings"]) == warned


def test_a_daughter_is_not_subtracted_from_itself_and_decays_with_its_parent(tmp_path):
    text = message({"Th-228": 20_000, "Pb-212": 0})
    row = concentrations(saved(tmp_path / "a.phd", text), "Pb-212").iloc[0]
    assert row["net"] == pytest.approx(20_000, rel=0.03)
    assert "in equilibrium with" in row["note"]
    text = message({"Th-228": 100, "Pb-212": 50_000})
    row = concentrations(saved(tmp_path / "a.phd", text), "Pb-212").iloc[0]
    assert row["net"] == pytest.approx(50_000, rel=0.08)


def test_the_table_may_be_written_among_the_spectra_again(tmp_path):
    saved(tmp_path / "a.phd", message({"Hg-203": 3000}))
    for _ in range(2):
        done = run("concentrations", tmp_path, "--nuclide", "Pb-203", "--out", tmp_path / "s.csv")
        assert done.exit_code == 0
    assert pd.read_csv(tmp_path / "s.csv")["note"].tolist() == ["may be Hg-203"]


def test_xenon_counts_the_air_from_which_it_was_extracted(tmp_path):
    text = message({"Xe-133": 1000})
    plain = concentrations(saved(tmp_path / "a.phd", text), "Xe-133").iloc[0]
    text = text.replace(
        "#Acquisition", f"#Processing\n{0.087 * 10_800} {0.087 * 540}\n0.5 0.01\n#Acquisition"
    )
    half = concentrations(saved(tmp_path / "a.phd", text), "Xe-133").iloc[0]
    assert half["value"] == pytest.approx(2 * plain["value"])
    assert half["uncertainty"] > 0.05 * half["value"]


def test_a_preliminary_read_out_gives_way_to_the_full_one(tmp_path):
    early = message({"Cs-137": 100}, replace(EXACT, counting_h=4)).replace("FULL", "PREL")
    saved(tmp_path / "early.phd", early)
    assert "no full one was given" in concentrations(tmp_path, "Cs-137").attrs["warnings"][0]
    saved(tmp_path / "full.phd", message({"Cs-137": 100}))
    table = concentrations(tmp_path, "Cs-137")
    assert table["file"].tolist() == ["full.phd"]
    assert "early.phd is an earlier read-out" in table.attrs["warnings"][0]
    saved(tmp_path / "again.phd", message({"Cs-137": 100}, seed=1))
    with pytest.raises(InputError, match=r"again\.phd and .*full\.phd are both full counts"):
        concentrations(tmp_path, "Cs-137")


@pytest.mark.parametrize(
    ("old", "new", "nuclide", "error"),
    [
        (r"#Collection\n.*\n", "", "Be-7", "the block #Collection is missing"),
        (r"#Acquisition\n.*\n", "", "Be-7", "#Acquisition is missing"),
        (r"#Header 3\n[^#]*", "", "Be-7", "the block #Header is missing"),
        (r"#g_Efficiency\n[^#]*", "", "Be-7", "the block #g_Efficiency is missing"),
        (r" 21600\.00", " 0", "Be-7", "line 13: the volume is 0"),
        (r" 82634\.4", " 0", "Be-7", "live time is missing or zero"),
        (r" 82800\.0", " 800", "Be-7", "real time of 800 s is below"),
        (r"2020/03/02 00", "2020/03/09 00", "Be-7", "must stop after it starts, and before"),
        (r"2020/03/01", "01.03.2020", "Be-7", "is not a time"),
        (
            r"(#g_Efficiency\n).*\n.*\n",
            r"\1",
            "Am-241",
            r"Am-241 at 59\.5 keV is outside the efficiency",
        ),
        (r"(#g_Efficiency\n40.00 )0", r"\g<1>7", "Be-7", "must be a fraction"),
        ("SAMPLEPHD", "QCPHD", "Be-7", "this is a QCPHD message"),
        ("STOP", "#Histogram\n2 2 1 1\n0 0\n0 0\nSTOP", "Xe-133", "two-dimensional beta-gamma"),
        ("", "", "Sr-90", "Sr-90 emits no gamma ray"),
        (r"(#Acquisition\n)2020", r"\g<1>2021", "I-133", "I-133 has decayed away"),
    ],
)
def test_messages_that_cannot_be_measured(tmp_path, old, new, nuclide, error):
    with pytest.raises(InputError, match=error):
        concentrations(saved(tmp_path / "a.phd", re.sub(old, new, message(), count=1)), nuclide)


@pytest.mark.slow
def test_a_case_that_names_spectra_is_the_case_of_their_table(tmp_path):
    samples = small_samples().assign(station=["=1+1", *"QRSTU"])
    contents = [{"Cs-137": value} for value in (900, 1300, 800, 0, 0, 0)]
    write_messages(tmp_path / "spectra", samples, contents, Station(), np.random.default_rng(0))
    small_fields().assign_attrs(decay_applied=0).to_netcdf(tmp_path / "srs.nc", engine="h5netcdf")
    options = ["--nuclide", "Cs-137", "--false-alarm", 0.001, "--out"]
    assert (
        "would replace"
        in run("concentrations", tmp_path / "spectra", *options, tmp_path / "spectra/A.phd").output
    )
    done = run("concentrations", tmp_path / "spectra", *options, tmp_path / "samples.csv")
    assert (done.exit_code, done.output.count("not detected")) == (0, 3)
    assert ",'=1+1," in (tmp_path / "samples.csv").read_text()

    keys = (
        'srs = "srs.nc"\nspectra = { path = "spectra", nuclide = "Cs-137", false_alarm = 0.001 }\n'
    )
    direct = jaxrecon.load_case(saved(tmp_path / "case.toml", keys))
    table = jaxrecon.load_case(tmp_path / "case.toml", tmp_path / "samples.csv").samples
    for name in ("value", "uncertainty", "threshold"):
        np.testing.assert_allclose(direct.samples[name], table[name], rtol=1e-5)
    assert table["station"].values[0] == "=1+1"
    result = jaxrecon.locate(direct)
    assert "spectra/A.phd" in json.loads(result.attrs["input_hashes"])
    assert json.loads(result.attrs["settings"])["spectra"]["false_alarm"] == 0.001
    assert "report.html" in jaxrecon.save(result, tmp_path / "out")


@pytest.mark.parametrize("name", ["sample.phd", "sample_rows_from_0.phd"])
def test_a_stations_beryllium(data, name):
    row = concentrations(data.parent / "spectra/station" / name, "Be-7").iloc[0]
    assert row["value"] == pytest.approx(5011.85, rel=0.02)
    assert row["uncertainty"] / row["value"] == pytest.approx(0.024, abs=0.001)
    assert (row["station"], row["stop"]) == ("USP74", pd.Timestamp("2008-12-24T00:04:48"))


def test_peaks_of_the_radon_daughters_are_no_fission_products(data):
    path = data.parent / "spectra/station/sample.phd"
    assert not concentrations(path, "Zr-97, Ag-110m, Sc-46, Sb-126")["detected"].any()
