"""The nuclide table, the names of peaks, and the energy scale."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.polynomial import Polynomial

import jaxrecon
from jaxrecon import InputError
from jaxrecon.activity.calibration import calibrate
from jaxrecon.activity.identification import identify
from jaxrecon.activity.peaks import Peaks
from jaxrecon.activity.table import nuclides
from jaxrecon.analysis.spectra.nuclides import known_names
from jaxrecon.report.summary import as_text
from jaxrecon.simulate.spectrum import uranium_ore

DAY = 86_400


@pytest.mark.parametrize(
    ("name", "days", "energy", "percent"),
    [  # The Decay Data Evaluation Project's values, which are evaluated apart from ENSDF.
        ("Be-7", 53.22, 477.60, 10.44),
        ("Cs-137", 30.05 * 365.24, 661.657, 84.99),
        ("I-131", 8.0233, 364.49, 81.2),
        ("Ba-140", 12.753, 537.26, 24.39),
        ("Ru-106", 371.5, 621.90, 9.87),
        ("Mo-99", 2.7479, 140.511, 89.6),
        ("Xe-131m", 11.962, 163.93, 1.942),
        ("Xe-133", 5.2474, 80.998, 37.0),
        ("Xe-133m", 2.198, 233.22, 10.16),
        ("Xe-135", 0.381, 249.79, 90.0),
        ("Th-228", 698.55, 2614.51, 35.85),
        ("Ra-226", 1600 * 365.24, 609.31, 45.49),
    ],
)
def test_the_table_with_its_daughters_folded_in(name, days, energy, percent):
    nuclide = nuclides()[name]
    lines = nuclide.lines.where(abs(nuclide.lines.energy - energy) < 0.06)
    assert nuclide.half_life == pytest.approx(days * DAY, rel=0.01)
    assert 100 * lines.intensity.sum() == pytest.approx(percent, rel=0.025)
    assert 0 < nuclide.half_life_sd < 0.01 * nuclide.half_life


def test_names_as_people_type_them():
    assert known_names(["cs137, 131I", "XE-133M", "Cs-137"]) == ["Cs-137", "I-131", "Xe-133m"]
    for name, message in {
        "Rh-106": "Name Ru-106",
        "Cs-173": "It has .*Cs-137",
        "": "such as",
    }.items():
        with pytest.raises(InputError, match=message):
            known_names(name)


def peaks_of(areas, rng=None):
    energy, area = np.transpose(sorted(areas.items()))
    grid = np.linspace(30, 2800, 30)
    sd = 0.6 * np.sqrt(area + 1600) / area
    energy = energy + (rng.normal(0, sd) if rng else 0)
    width = np.sqrt(1 + 0.002 * energy), np.sqrt(1 + 0.002 * grid)
    return Peaks(energy, sd, area, np.sqrt(area + 1600), width[0], grid, width[1], 40 + 0 * grid)


def areas_of(**decays):
    areas = {}
    for name, count in decays.items():
        lines = nuclides()[name.replace("_", "-")].lines.gammas
        own = (
            count
            * lines.intensity
            * 0.02
            * (lines.energy / 500) ** -0.9
            * np.exp(-70 / lines.energy)
        )
        areas |= {
            energy: area for energy, area in zip(lines.energy, own, strict=True) if area > 160
        }
    return areas


def names_in(areas):
    identified = identify(peaks_of(areas))
    return {one.nuclide.name for one in identified.found}


def test_a_nuclides_other_lines_decide_between_those_that_share_one():
    assert names_in(areas_of(Eu_152=1e6)) == {"Eu-152"}
    assert names_in(areas_of(Co_57=1e6)) == {"Co-57"}
    assert names_in(areas_of(Eu_154=1e6)) == {"Eu-154"}
    assert names_in(areas_of(Na_22=1e6)) == {"Na-22"}
    assert names_in(areas_of(Mo_99=1e6)) == {"Mo-99"}
    assert names_in({1173.23: 1e5}) == set()


def test_escapes_sums_and_annihilation_are_marked_and_claim_nothing():
    areas = areas_of(Na_24=1e7, Co_60=1e8) | {2243.0: 4e3, 1732.0: 3e3, 511.1: 5e3, 2505.7: 9e3}
    identified = identify(peaks := peaks_of(areas))
    origins = dict(zip(peaks.energy.round(), identified.origin, strict=True))
    assert {one.nuclide.name for one in identified.found} == {"Na-24", "Co-60"}
    assert [origins[energy] for energy in (511, 1732, 2243, 2506)] == [
        "annihilation",
        "double escape of 2754.0",
        "single escape of 2754.0",
        "sum of 1173.2 + 1332.5",
    ]


@pytest.mark.slow
def test_peaks_at_random_seldom_make_a_nuclide_or_a_scale():
    rng, claims, scales = np.random.default_rng(0), 0, 0
    for _ in range(30):
        energies = rng.uniform(50, 2700, rng.integers(3, 40))
        peaks = peaks_of(dict(zip(energies, 160 + rng.lognormal(6, 2, energies.size), strict=True)))
        claims += sum(one.nuclide.kind != "natural" for one in identify(peaks).found)
        scales += calibrate(peaks) is not None
    assert (claims <= 2, scales) == (True, 0)


@pytest.mark.parametrize("wrong", [(0, 1), (0.8, 0.999), (-4, 1.12), (6, 0.9, 2e-6)])
def test_a_wrong_scale_is_put_right(wrong):
    true = peaks_of(
        areas_of(Ba_133=3e5, Cs_134=2e5, K_40=1e6, Pb_212=3e5), np.random.default_rng(1)
    )
    seen = true.rescaled(Polynomial(wrong))
    np.testing.assert_allclose(calibrate(seen).scale(seen.energy), true.energy, atol=0.4)


def test_channels_get_a_scale_only_from_named_nuclides_that_are_there():
    true = peaks_of(areas_of(Co_60=1e6, Cs_137=1e6, Am_241=1e6))
    seen = true.rescaled(Polynomial([3, 2.7]))
    found = calibrate(seen, ["Co-60", "Cs-137", "Am-241"], stored=False)
    np.testing.assert_allclose(found.scale(seen.energy), true.energy, atol=0.1)
    assert calibrate(seen, ["Ba-133", "Mn-54"], stored=False) is None


def test_a_stored_scale_is_refined_and_one_that_the_user_gave_is_kept():
    ore = uranium_ore(np.random.default_rng(0))
    drifted = xr.DataArray(ore.values, {"energy": 1.004 * ore["energy"].values})

    def strongest(spectrum, **options):
        result = jaxrecon.fit_spectrum(spectrum, energy_range=(590, 630), **options)
        peaks = result["peaks"].to_dataset()
        return result, peaks.isel(peak=int(peaks["area"].argmax("peak")))

    for spectrum, options in (
        (drifted.assign_attrs(scale="stored"), {}),
        (drifted, {"recalibrate": True}),
    ):
        result, peak = strongest(spectrum, **options)
        assert (float(peak["energy"]), peak["nuclide"]) == (
            pytest.approx(609.32, abs=0.05),
            "Bi-214",
        )
        assert "has been refined" in as_text(result)
        terms = jaxrecon.summarise(result)["energy_scale"]["coefficients"]
        np.testing.assert_allclose(
            Polynomial(terms)([500, 6000]), ore["energy"][[500, 6000]], atol=0.1
        )
    result, peak = strongest(drifted)
    assert (float(peak["energy"]), peak["nuclide"]) == (pytest.approx(611.76, abs=0.05), "Bi-214")
    assert "is kept as given, but the lines suggest" in json.loads(result.attrs["warnings"])[0]


def fitted(data, name, **options):
    result = jaxrecon.fit_spectrum(
        jaxrecon.read_spectrum(data.parent / "spectra" / name), **options
    )
    peaks = result["peaks"].to_dataset().to_dataframe().query("probability >= 0.5")
    found = result["nuclides"].to_dataset().to_dataframe()
    return peaks, set(found.index[found["kind"] != "natural"])


def nearest(peaks, energies):
    return peaks.iloc[abs(peaks["energy"].to_numpy() - np.array(energies)[:, None]).argmin(1)]


def test_the_uranium_file_is_calibrated_unaided(data):
    peaks, artificial = fitted(data, "uranium/Unbekannt.Spe")
    lines = [242.0, 295.22, 351.93, 609.32, 768.36, 1001.03, 1120.29, 1764.49, 2204.1]
    np.testing.assert_allclose(nearest(peaks, lines)["energy"], lines, atol=0.5)
    assert artificial == set()


def test_calib_gets_a_scale_and_its_five_nuclides(data):
    five = {"Co-57": 122.06, "Cs-137": 661.66, "Mn-54": 834.85, "Na-22": 1274.54, "Co-60": 1332.49}
    peaks, artificial = fitted(data, "iaea1995/CALIB.CHN", nuclides=list(five))
    own = nearest(peaks, list(five.values()))
    assert dict(zip(own["nuclide"], own["energy"], strict=True)) == pytest.approx(five, abs=0.5)
    assert artificial == set(five)


@pytest.mark.slow
def test_pitbig60_has_its_five_among_many_sums(data):
    _, artificial = fitted(data, "iaea2002/PITBIG60.spe")
    assert artificial == {"Ba-133", "Co-60", "Eu-152", "Cr-51", "Na-22"}


@pytest.mark.slow
def test_a_stations_strong_lines_have_the_areas_of_its_own_analysis(data):
    official = pd.read_csv(data.parent / "spectra/station/peaks.csv")
    official = official.query("area > 25_000 and energy_keV > 200")
    peaks, artificial = fitted(data, "station/sample.phd")
    own = nearest(peaks, official["energy_keV"])
    np.testing.assert_allclose(own["area"], official["area"], rtol=0.03)
    assert artificial == set()
