"""`jaxrecon.locate` on a small case, against quadrature."""

import json
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import jaxrecon
from jaxrecon import Sampler, locate, summarise
from jaxrecon.analysis.sources.problem import prepare
from small_case import (
    at,
    disagreements,
    plain_answer,
    published_log_likelihood,
    small_case,
    small_fields,
    small_samples,
)


@pytest.fixture(scope="module")
def answer():
    return plain_answer()


@pytest.fixture(scope="module")
def result():
    return locate(small_case())


def warnings_of(case):
    return " ".join(summarise(locate(case))["warnings"])


def test_an_instant_release(result, answer):
    assert disagreements(summarise(result), answer) == {}
    assert result.attrs["information_gain"] == pytest.approx(answer["information_gain"], abs=0.06)
    cells = result["maps"]["location_probability"]
    assert cells.min() > 0
    assert cells.sum() == pytest.approx(1)
    assert abs(cells.values - answer["map"]).sum() < 0.05
    for name, exact in answer["parameters"].items():
        assert result["posterior"][name].mean() == pytest.approx(
            exact["mean"], abs=0.1 * exact["sd"]
        )


def test_a_planted_error_is_caught(answer):
    shifted = small_fields().roll(lat=1)
    assert "mean lat" in disagreements(summarise(locate(small_case(fields=shifted))), answer)


@pytest.mark.slow
def test_a_constant_release_with_p_h1():
    found = summarise(locate(small_case(release="constant", p_h1=0.7)))
    assert disagreements(found, plain_answer("constant", p_h1=0.7)) == {}


def test_published_agrees_on_a_mild_case(answer):
    found = summarise(
        locate(replace(small_case(), sampler=Sampler(num_chains=4096)), method="published")
    )
    assert found["converged"]
    assert disagreements(found, answer, log_evidence=4 * found["log_evidence_error"]) == {}
    assert found["log_evidence_error"] < 0.03


def test_replaced_priors():
    priors = {"lon": dist.Normal(15.0, 1.0), "amount": dist.LogNormal(29.0, 1.0)}

    def log_ratio(draws):
        return stats.norm.logpdf(draws["lon"], 15) + stats.norm.logpdf(
            np.log(10) * draws["log10_amount"], 29
        )

    found = summarise(locate(replace(small_case(), priors=priors)))
    assert disagreements(found, plain_answer(log_prior_ratio=log_ratio)) == {}


def test_a_known_site_and_time_leave_one_parameter():
    site = small_fields().interp(lon=13.5, lat=42.25).drop_vars(["lon", "lat"])
    amounts = np.logspace(11, 14, 3001)[:, None]
    likelihood = np.exp(
        published_log_likelihood(small_samples(), 1e3 * amounts * site.values[:, 4])
    )
    for case in (
        small_case(lon=13.5, lat=42.25, time=at(4.2)),
        small_case(fields=site, time=at(4.2)),
    ):
        result = locate(case)
        assert result.attrs["log_evidence"] == pytest.approx(np.log(likelihood.mean()), abs=0.03)
        assert "maps" not in result
        assert result.attrs["time_origin"] == "2020-03-01T04:12:00Z"


@pytest.mark.parametrize(("unit", "factor", "strength"), [("TBq/m3", 1e-15, 1), ("ng/m3", 1, 1e-9)])
def test_units_only_shift_the_evidence_and_the_amount(answer, unit, factor, strength):
    samples = small_samples().assign(unit=unit)
    samples[["value", "uncertainty", "threshold", "background_mean"]] *= factor
    found = summarise(locate(small_case(samples, amount=(1e11 * strength, 1e14 * strength))))
    assert found["amount_unit"] == ("kg" if unit == "ng/m3" else "Bq")
    found["log_evidence"] += 3 * np.log(factor)
    found["parameters"]["log10_amount"]["mean"] -= np.log10(strength)
    assert disagreements(found, answer) == {}


@pytest.mark.parametrize(
    ("lon", "wrapped"), [((176, 184), False), ((176, -176), True), ((-184, -176), True)]
)
def test_the_dateline_changes_nothing(answer, lon, wrapped):
    fields = small_fields(west=176)
    if wrapped:
        fields = fields.assign_coords(lon=(fields.lon + 180) % 360 - 180).sortby("lon")
    result = locate(small_case(fields=fields, lon=lon))
    found = summarise(result)
    found["parameters"]["lon"]["mean"] -= lon[0] - 10
    assert disagreements(found, answer) == {}
    np.testing.assert_allclose(result["maps"]["lon"], lon[0] + np.arange(9))
    assert abs(result["maps"]["location_probability"].values - answer["map"]).sum() < 0.05


def test_a_prior_across_the_seam_of_a_global_grid(answer):
    fields = small_fields(west=-4)
    fields = fields.assign_coords(lon=fields.lon % 360).reindex(lon=np.arange(360.0), fill_value=0)
    found = summarise(locate(small_case(fields=fields, lon=(-4, 4))))
    found["parameters"]["lon"]["mean"] += 14
    assert disagreements(found, answer) == {}
    whole = locate(small_case(fields=fields, lon=(-180, 180)))
    np.testing.assert_array_equal(whole["maps"]["lon"], np.arange(-180, 180))


def test_the_order_of_rows_and_axes_changes_nothing(result):
    fields = (
        small_fields()
        .isel(lat=slice(None, None, -1), sample=[3, 0, 5, 1, 2, 4])
        .transpose("lon", "sample", "lat", "time")
    )
    xr.testing.assert_identical(locate(small_case(fields=fields))["posterior"], result["posterior"])


def test_decay_is_applied_exactly_once():
    age = 18 + np.arange(6)[:, None] - (np.arange(12) + 0.5)
    decayed = small_fields() * 0.5 ** (age / 9.14)[:, :, None, None].astype("f4")
    xenon = small_samples().assign(nuclide="135Xe")
    cases = [
        small_case(fields=decayed.assign_attrs(units="m-3")),
        small_case(xenon, decayed.assign_attrs(units="m-3", decay_applied=1)),
        small_case(xenon, small_fields().assign_attrs(decay_applied=0)),
        small_case(fields=small_fields().assign_attrs(decay_applied=0), half_life=9.14 * 3600),
    ]
    first, *others = (prepare(case).model.sensitivity.storage.parts[0] for case in cases)
    for other in others:
        np.testing.assert_allclose(other, first, rtol=1e-5)


def test_a_pulse_is_released_at_its_own_place_and_hour():
    fields = small_fields() * 0
    fields.loc[{"sample": list("ABC"), "time": at(7.5), "lat": 44, "lon": 12}] = 1e-15
    samples = small_samples().assign(value=[1, 1, 1, None, None, None], uncertainty=0.01)
    found = summarise(
        locate(small_case(samples, fields.assign_attrs(units="m-3"), model_error=0.0))
    )
    means = [found["parameters"][name]["mean"] for name in ("lon", "lat", "start_h")]
    assert means == pytest.approx([12, 44, 7.5], abs=0.04)
    assert found["parameters"]["log10_amount"]["quantiles"][0] > 12


def test_bounds_left_out_come_from_the_data_and_are_reported(answer):
    found = summarise(locate(small_case(amount=None)))
    bounds = found["prior_bounds"]
    assert (bounds["lon"], bounds["lat"], bounds["start_h"]) == ([10, 18], [40, 46], [0, 12])
    assert bounds["log10_amount"][0] <= 11 < 14 <= bounds["log10_amount"][1]


@pytest.mark.slow
def test_the_default_errors_are_calibrated_on_their_own_simulations():
    """Simulation-based calibration, drawing with NumPy from the documented distribution."""
    rng = np.random.default_rng(0)
    site = small_fields().isel(lon=3, lat=2, drop=True)
    ranks = []
    while len(ranks) < 100:
        truth = {"log10_amount": rng.uniform(11, 14), "error_scale": rng.lognormal(0, 0.3)}
        plume = (
            1e3
            * 10 ** truth["log10_amount"]
            * rng.lognormal(0, 0.4)
            * site.values[:, rng.integers(12)]
        )
        outside = 0.2 / (plume + 0.2)
        sigma = np.sqrt(
            (1 - outside) * truth["error_scale"] ** 2
            + outside * max(truth["error_scale"] / 2, 0.2) ** 2
        )
        value = (plume + 0.2) * np.exp(sigma * rng.standard_t(2, 6)) - 0.15
        if 0.3 < value.max() < 1e6:  # Selecting on the data alone leaves the ranks uniform.
            samples = small_samples().assign(value=value, detected=value > 0.3, uncertainty=0)
            case = replace(
                small_case(samples, site, model_error=None), sampler=Sampler(error_target=0.1)
            )
            draws = locate(case, seed=len(ranks))["posterior"]
            ranks.append([float((draws[name] < true).mean()) for name, true in truth.items()])
    assert min(stats.kstest(column, "uniform").pvalue for column in np.transpose(ranks)) > 1e-3


def test_warnings(result):
    assert "amount" not in " ".join(summarise(result)["warnings"])
    assert "log10_amount piles up at the prior's upper bound" in warnings_of(
        small_case(amount=(1e10, 8e11))
    )
    assert "duration_h piles up at the prior's upper bound" in warnings_of(
        small_case(release="constant", duration_h=(0, 4), rate=(1e6, 8e7), p_h1=0.7)
    )
    assert "explains no detection" in warnings_of(small_case(amount=(1e6, 1e8)))
    fields = small_fields()
    fields[[1, 5]] = 0
    assert "1 of the 3 detections, whose fields are zero there: row 2 (B)" in warnings_of(
        small_case(fields=fields)
    )


def test_every_setting_has_an_effect(result):
    def attrs(method="auto", **settings):
        return locate(replace(small_case(), sampler=Sampler(**settings)), method=method).attrs

    assert (
        attrs(error_target=0.003)["log_evidence_error"]
        <= 0.003
        < result.attrs["log_evidence_error"]
    )
    blurred = attrs(num_stages=1, reference_blur=2)
    assert (
        blurred["ess"] / blurred["num_chains"]
        < result.attrs["ess"] / result.attrs["num_chains"] / 2
    )
    few, many = (attrs("published", num_chains=4096, num_moves=count) for count in (1, 4))
    assert few["num_chains"] == 4096
    assert few["ess"] < many["ess"]
    short = summarise(locate(small_case(release="constant", duration_h=(1, 2), p_h1=0.7)))
    assert 1 <= min(short["parameters"]["duration_h"]["quantiles"]) < 2
    assert short["parameters"]["duration_h"]["quantiles"][2] <= 2
    assert short["prior_bounds"]["start_h"] == [0, 11]


def test_a_seed_gives_one_answer_with_or_without_progress(result):
    messages = []
    xr.testing.assert_identical(locate(small_case(), progress=messages.append), result)
    assert "Sampling" in messages
    assert locate(small_case(), seed=1).attrs["log_evidence"] != result.attrs["log_evidence"]


@pytest.mark.usefixtures("result")
def test_a_similar_case_compiles_nothing_and_gets_its_own_answer(caplog):
    fields = small_fields(west=100).isel(lon=slice(0, 8)) * 10
    case = small_case(small_samples()[:5], fields.assign_attrs(units="m-3"), amount=(1e10, 1e13))
    with jax.log_compiles():
        found = summarise(locate(case))
    assert "Compiling" not in caplog.text
    assert 100 < found["parameters"]["lon"]["mean"] < 107


def test_shared_fields_are_packed_again_when_the_case_changes():
    fields = jaxrecon.Fields(small_fields())
    first, again, narrower = (
        prepare(small_case(fields=fields, lon=lon)).model.sensitivity
        for lon in (None, None, (12, 15))
    )
    assert first is again
    assert narrower.grid.lon.origin == 12


def test_a_saved_result_opens_whole(result, tmp_path):
    jaxrecon.save(result, tmp_path)
    with xr.open_datatree(tmp_path / "result.nc") as stored:
        assert summarise(stored) == json.loads((tmp_path / "summary.json").read_text())
        for group in result.children:
            xr.testing.assert_equal(stored[group].to_dataset(), result[group].to_dataset())
        assert stored["posterior"]["lon"].dims == ("chain", "draw")
        assert stored.attrs["format_version"] == 1
        assert pd.Timestamp(stored.attrs["time_origin"]) == at(0).tz_localize("UTC")


def test_importing_changes_no_setting_and_takes_no_memory():
    script = """
import sys, jaxrecon.cli
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
jaxrecon.locate, jaxrecon.save
assert not {name for name in before if before[name] != jax.config.values[name]}
jax.config.update("jax_num_cpu_devices", 2)  # Raises if a device has been touched.
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
