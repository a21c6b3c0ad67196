"""`fit_spectrum` on simulated spectra, whose truth is known."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import signal, stats

import jaxrecon
from jaxrecon import Gibbs, InputError, fit_spectrum
from jaxrecon.analysis.spectra import auto
from jaxrecon.analysis.spectra.layout import Layout
from jaxrecon.analysis.spectra.resolution import learn_resolution
from jaxrecon.analysis.spectra.rough_fit import REACH
from jaxrecon.analysis.spectra.window_model import prepare
from jaxrecon.sampling.diagnostics import effective_sample_size
from jaxrecon.simulate.spectrum import simulate_spectrum
from jaxrecon.spectrum import collapsed
from jaxrecon.spectrum.collapsed.patches import LINE_BINS, patch_start
from spectrum_calibration import calibration, scored_peaks

CENTRES = 400 + 0.4 * np.arange(400)
FWHM = 1.4


def simulated(lines, background=50.0, centres=CENTRES, fwhm=lambda _: FWHM, **shape):
    return simulate_spectrum(centres, lines, background, fwhm, np.random.default_rng(0), **shape)


def listed(result):
    return result["peaks"].to_dataset().to_dataframe().query("probability >= 0.5")


def warnings_of(result):
    return " ".join(json.loads(result.attrs["warnings"]))


def assert_finds(result, lines, fwhm=FWHM, least_area=0):
    peaks = listed(result).query(f"area > {least_area}")
    assert result.attrs["converged"]
    assert len(peaks) == len(lines)
    assert (abs(peaks["energy"] - list(lines)) < 4 * peaks["energy_sd"] + 0.01 * fwhm).all()
    assert (abs(peaks["area"] - list(lines.values())) < 4 * peaks["area_sd"]).all()
    return peaks


@pytest.mark.parametrize(("background", "least", "most"), [(0.0, 92, 112), (3000.0, 160, 320)])
@pytest.mark.slow
def test_an_isolated_peak_has_its_counting_error(background, least, most):
    """With a known background the sd is sqrt(A + 1.5 b FWHM), or 160 for the second.

    Unknown tails, width and background add to that.
    """
    peak = assert_finds(fit_spectrum(simulated({480: 1e4}, background)), {480: 1e4}).iloc[0]
    assert least < peak["area_sd"] < most
    assert peak["fwhm_low"] - 0.03 < FWHM < peak["fwhm_high"] + 0.03


def test_a_tailed_peak_is_one_peak_with_its_full_area():
    lines = {450: 3e5, 520: 4e4}
    peaks = assert_finds(fit_spectrum(simulated(lines, tail=0.25, step=3e-3)), lines)
    assert np.allclose(peaks["area"], list(lines.values()), rtol=0.02)


def test_a_close_pair_gets_both_areas_and_their_correlation():
    lines = {430: 2e4, 480: 9000, 481.2: 4000, 530: 2e4}
    result = fit_spectrum(simulated(lines))
    first, second = assert_finds(result, lines).index[1:3]
    draws = result["posterior"]["peak_area"].values.reshape(-1, result["peaks"].sizes["peak"])
    assert np.corrcoef(draws[:, first], draws[:, second])[0, 1] < -0.3


def test_an_unresolved_pair_is_one_row_with_the_sum():
    lines = {420: 1e5, 450: 1e5, 480: 6e4, 480.45: 6e4, 510: 1e5, 540: 1e5}
    peaks = listed(fit_spectrum(simulated(lines)))
    assert list(peaks["note"]) == ["", "", "unresolved", "", ""]
    assert peaks["area"].iloc[2] == pytest.approx(1.2e5, rel=0.015)


def test_a_broad_line_is_one_peak():
    lines = {430: 2e4, 470: 2e4, 511: 5e4}
    spectrum = simulated(lines, fwhm=lambda energy: np.where(abs(energy - 511) < 1, 2.8, FWHM))
    peak = assert_finds(fit_spectrum(spectrum), lines).iloc[2]
    assert (peak["note"], peak["fwhm"]) == ("broad", pytest.approx(2.8, rel=0.03))


def test_ten_million_counts_in_a_peak_grow_no_satellites():
    lines = {440: 1e7, 500: 3e7, 507: 2e4}
    assert_finds(fit_spectrum(simulated(lines, 2e5)), lines)


def test_a_scintillator_needs_no_hint():
    centres, lines = 30 + 2.0 * np.arange(1000), {662: 3e4, 1173: 1e4, 1332: 9e3}
    spectrum = simulated(lines, 2000 * np.exp(-centres / 400), centres, lambda e: 1.8 * e**0.5)
    peaks = assert_finds(fit_spectrum(spectrum), lines, 50)
    assert np.allclose(peaks["fwhm"], 1.8 * peaks["energy"] ** 0.5, rtol=0.05)


def test_no_peak_gives_the_upper_limit_of_a_flat_prior():
    spectrum, places = simulated({}, 200.0), np.arange(410, 555, 10.0)
    result = fit_spectrum(spectrum, lines=places, fwhm=FWHM)
    assert listed(result).empty
    lines = result["lines"].to_dataset()
    assert (lines["probability"] < 0.2).all()
    # The same posterior on a grid, for a known background.
    areas, edges = np.arange(0.5, 300), np.append(CENTRES - 0.2, CENTRES[-1] + 0.2)
    for place, limit in zip(places, lines["upper_limit"].values, strict=True):
        shapes = np.diff(
            stats.norm.cdf(
                edges, place + FWHM * np.linspace(-0.45, 0.45, 10)[:, None], FWHM / 2.355
            )
        )
        log_likelihood = stats.poisson.logpmf(
            spectrum.values, 200 + areas[:, None, None] * shapes
        ).sum(-1)
        mass = np.cumsum(np.exp(log_likelihood - log_likelihood.max()).sum(1))
        assert limit == pytest.approx(np.interp(0.95, mass / mass[-1], areas), rel=0.2)


def test_a_named_line_on_a_peak_has_that_peak_s_area():
    result = fit_spectrum(simulated({450: 5000, 500: 150}), lines=[450.2, 500])
    named, peaks = result["lines"].to_dataset(), listed(result)
    assert (abs(named["area"].values - peaks["area"]) < 0.5 * peaks["area_sd"]).all()
    assert np.allclose(named["area_sd"], peaks["area_sd"], rtol=0.2)


def test_an_unknown_resolution_is_said_to_be_assumed():
    assert "FWHM of 3.5 channels is assumed" in warnings_of(fit_spectrum(simulated({})))


def test_a_threshold_and_an_overflow_are_not_peaks():
    spectrum = simulated({480: 3000}, 400.0)
    spectrum[:40], spectrum[40:43], spectrum[-1] = 0, [20, 150, 330], 5e4
    result = fit_spectrum(spectrum)
    assert_finds(result, {480: 3000})
    assert "Channel 399 holds a spike of 50,000" in warnings_of(result)


def test_peaks_at_the_ends_of_a_range_or_spectrum_keep_their_area():
    lines = {400.5: 2e4, 450: 2e4, 500: 2e4}
    assert_finds(fit_spectrum(simulated(lines)), lines)
    assert_finds(fit_spectrum(simulated(lines), energy_range=(449.7, 499)), {450: 2e4})


@pytest.mark.slow
def test_no_peak_is_lost_or_doubled_at_a_seam():
    centres = 100 + 0.4 * np.arange(1500)
    lines = dict.fromkeys(np.arange(105, 695, 5.3), 3000)
    result = fit_spectrum(simulated(lines, centres=centres))
    assert result.attrs["num_windows"] > 5
    assert_finds(result, lines, least_area=300)
    energy, area = (
        result["posterior"][f"atom_{name}"].values[:, ::25] for name in ("energy", "area")
    )
    near_each = [(area * (abs(energy - line) < 1)).sum(-1).mean() for line in lines]
    assert np.allclose(near_each, 3000, rtol=0.1)


def test_cropping_and_rebinning_leave_the_energies():
    lines = {450: 2e4, 500: 2e4}
    fine = simulated(lines, 10.0, 400 + 0.1 * np.arange(1600))
    coarse = xr.DataArray(
        fine.values.reshape(-1, 4).sum(1), {"energy": fine["energy"].values.reshape(-1, 4).mean(1)}
    )
    energies = [listed(fit_spectrum(part))["energy"] for part in (fine, fine[333:1400], coarse)]
    assert np.ptp(energies, axis=0).max() < 0.01


def test_without_a_calibration_it_is_in_channels():
    result = fit_spectrum(xr.DataArray(simulated({480: 1e4}).values))
    assert result.attrs["energy_unit"] == "channel"
    assert "analysed in channels" in warnings_of(result)
    assert_finds(result, {200: 1e4}, 3.5)


def events(rounding=None):
    rng = np.random.default_rng(0)
    energies = np.append(
        rng.uniform(400, 460, 1200), rng.normal(np.repeat([420, 440], [500, 200]), 0.6)
    )
    return xr.DataArray(energies if rounding is None else energies.round(rounding), dims="event")


@pytest.mark.parametrize("rounding", [None, 1])
def test_a_list_of_events(rounding):
    assert_finds(fit_spectrum(events(rounding)), {420: 500, 440: 200})


def test_curves_add_up_to_the_counts_and_hold_the_truth():
    truth = 300 * np.exp(-(CENTRES - 400) / 100)
    result = fit_spectrum(simulated({450: 5000, 500: 800}, truth))
    curves, counts = result["curves"].to_dataset(), result["observed_data"]["counts"].values
    low, median, high = curves["background"].values
    assert ((low < truth) & (truth < high)).mean() > 0.8
    assert (high / low < 1.15).all()
    assert 0.8 < ((counts - median - curves["peaks"].values) ** 2 / counts).mean() < 1.2
    assert curves["deconvolved_background"][1].sum() == pytest.approx(truth.sum(), rel=0.02)
    assert curves["deconvolved_peaks_mean"].sum() == pytest.approx(5800, rel=0.08)
    assert curves["energy"][curves["deconvolved_peaks"].values[1].argmax()] == pytest.approx(450)


def test_the_seed_decides_the_draws_and_a_spent_budget_is_reported():
    spectrum, sampler = simulated({480: 500}), Gibbs(max_sweeps=600, min_ess=1e5)
    first, again, other = (fit_spectrum(spectrum, seed=seed, sampler=sampler) for seed in (1, 1, 2))
    assert first.identical(again)
    assert not first["posterior"].equals(other["posterior"])
    assert not first.attrs["converged"]
    assert "budget of 600 sweeps ended" in warnings_of(first)


@pytest.mark.parametrize("budget", [2400, 4000, 8999])
def test_an_unmet_target_spends_most_of_the_budget(budget):
    result = fit_spectrum(simulated({480: 500}), sampler=Gibbs(max_sweeps=budget, min_ess=1e5))
    assert 0.75 * budget < result.attrs["num_sweeps"] <= budget


def test_dead_channels_grow_no_peaks():
    spectrum = simulated({450: 1e4}, 1000.0)
    spectrum[300:303] = 0
    result = fit_spectrum(spectrum)
    assert_finds(result, {450: 1e4})
    assert "Channels 300, 301, 302 are empty" in warnings_of(result)


def test_counts_that_the_model_cannot_fit_are_reported():
    spectrum = simulated({450: 1e4}, 200.0)
    spectrum[300] = 40
    assert "fits poorly near 520" in warnings_of(fit_spectrum(spectrum))


@pytest.mark.slow
def test_published_finds_the_lines_under_a_supplied_centre():
    lines, sampler = (
        {450: 4000, 500: 1500},
        Gibbs(max_sweeps=1800, centre=lambda e: np.exp(-e / 100)),
    )
    spectrum = simulated(lines, 100 * np.exp(-(CENTRES - 400) / 100))
    result = fit_spectrum(spectrum, method="published", sampler=sampler, lines=[470])
    peaks = listed(result)
    assert np.allclose(peaks["energy"], list(lines), atol=0.1)
    assert (abs(peaks["area"] - list(lines.values())) < 3 * peaks["area_sd"]).all()
    assert (peaks["area_sd"] > 0.95 * peaks["area"] ** 0.5).all()
    assert 10 < result["lines"]["upper_limit"].item() < 70


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"energy_range": (900, 1000)}, "is empty"),
        ({"energy_range": (500, 450)}, "a low end, then a higher"),
        ({"energy_range": (np.nan, 450)}, "a low end, then a higher"),
        ({"lines": [700]}, "outside what is analysed"),
        ({"fwhm": 0.01}, "over half a channel"),
        ({"fwhm": [1, -1]}, "over half a channel"),
        ({"sampler": Gibbs(shift="exact")}, 'settings of method="published"'),
        ({"method": "gibbs"}, "Use .auto"),
        ({"seed": -1}, "whole number"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit_spectrum(simulated({}), **options)


def test_negative_counts_point_to_the_gross_spectrum():
    with pytest.raises(InputError, match="background"):
        jaxrecon.fit_spectrum(simulated({}) - 50)


@pytest.mark.parametrize("sigma", [0.6, 1.75, 1.85, 9.0])
def test_a_patch_holds_any_line(sigma):
    """The births rely on it, whatever the channels' width."""
    centres = np.arange(4000.0)
    lines = dict.fromkeys(np.arange(200, 4000, 400), 1e4)
    counts = simulated(lines, 20.0, centres, lambda e: 2.355 * sigma * (0.6 + e / 5000)).values
    layout = Layout(counts, 0, learn_resolution(counts, 0))
    for span in layout.windows(0, layout.edges[-1])[::2]:
        window = prepare(layout, span).window
        places = np.linspace(0, window.length, 5001)
        first = np.asarray(patch_start(*jax.device_put((places, window)), LINE_BINS))
        assert (window.edges[first] <= np.maximum(places - REACH, 0)).all()
        assert (window.edges[first + LINE_BINS] >= np.minimum(places + REACH, window.length)).all()


def test_effective_sample_size_of_an_autoregression():
    noise = np.random.default_rng(0).normal(size=(4, 20_000, 1))
    draws = signal.lfilter([1], [1, -0.8], noise, axis=1)
    assert effective_sample_size(draws) == pytest.approx(80_000 * 0.2 / 1.8, rel=0.1)
    assert effective_sample_size(draws + 5 * np.arange(4)[:, None, None]) < 20


@pytest.mark.slow
def test_intervals_and_probabilities_are_calibrated():
    peaks = pd.concat([scored_peaks(seed) for seed in range(14)])
    coverage, reliability = calibration(peaks)
    assert coverage.pop("lines") > 150
    assert all(0.83 < share < 0.98 for share in coverage.values()), coverage
    likely, sure = reliability.iloc[-2], reliability.iloc[-1]
    assert abs(likely["real"] - likely["stated"]) < 3 * (0.16 / likely["peaks"]) ** 0.5
    assert sure["real"] > 0.98


@pytest.mark.parametrize("background", [0.0, 3.0])
def test_the_first_and_last_peaks_are_not_taken_for_thresholds(background):
    lines = {408: 5e4, 480: 5000, 552: 5e4}
    assert_finds(fit_spectrum(simulated(lines, background, fwhm=lambda _: 3.5)), lines, 3.5)


@pytest.mark.parametrize("fwhm", [13.0, 25.0])
def test_one_line_may_fill_much_of_the_spectrum(fwhm):
    assert_finds(fit_spectrum(simulated({490: 5e4}, fwhm=lambda _: fwhm)), {490: 5e4}, fwhm)


@pytest.mark.parametrize(("fwhm", "plateau", "area"), [(46, 2000, 1e6), (8, 100, 1e4)])
def test_a_compton_edge_is_not_a_peak(fwhm, plateau, area):
    centres = np.arange(1000.0)
    continuum = 3 + plateau * stats.norm.cdf((477 - centres) * 2.355 / (0.85 * fwhm))
    spectrum = simulated({662: area}, continuum, centres, lambda _: fwhm)
    assert_finds(fit_spectrum(spectrum), {662: area}, fwhm)


def test_zeros_between_narrow_lines_are_not_dead_channels():
    lines = dict.fromkeys(np.arange(420, 440, 2.4), 1e5)
    result = fit_spectrum(simulated(lines, 0.0, fwhm=lambda _: 0.52))
    assert "dead" not in warnings_of(result)
    assert_finds(result, lines)


def test_a_jump_in_the_channels_width_is_refused():
    centres = np.cumsum(np.repeat([0.5, 2], 200))
    with pytest.raises(InputError, match="width jumps at 100"):
        fit_spectrum(simulated({}, centres=centres))


def test_events_with_no_clear_line_need_the_resolution():
    with pytest.raises(InputError, match="Give the FWHM"):
        fit_spectrum(events()[:300])


@pytest.mark.parametrize(("spacing", "thin"), [(3, 3), (6, 18), (24, 8)])
def test_an_extended_run_is_thinned_evenly(spacing, thin):
    earlier = spacing * np.arange(1, 601)
    calls = np.split(earlier[-1] + thin * np.arange(1, 601), 2)
    parts = [collapsed.Draws(*[sweeps] * 5) for sweeps in (earlier, *calls)]
    late = auto._joined(parts, spacing, thin).area - (spacing + thin) * np.arange(1, 601)
    assert late.min() == 0
    assert late.max() < max(spacing, thin)
