"""The classical methods and the MAP source, against NumPy and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

import jaxrecon
from jaxrecon import Classical, locate, summarise
from small_case import (
    concentrations,
    prior_draws,
    published_log_likelihood,
    small_case,
    small_fields,
    small_samples,
    write_small_case,
)

MEASURED = 1e-3 * np.array([0.85, 1.25, 0.75, 0, 0, 0])  # Less the background.


def least_cost(fields, regularisation):
    """Eq. 2 as one non-negative least-squares problem."""
    matrix = 1e15 * fields.values.reshape(6, -1).astype(float)
    penalty = np.sqrt(regularisation * (matrix**2).sum(1).mean()) * np.eye(matrix.shape[1])
    target = np.concatenate([MEASURED, np.zeros(len(penalty))])
    return 1e15 * optimize.nnls(np.vstack([matrix, penalty]), target)[0].reshape(fields.shape[1:])


@pytest.fixture(scope="module")
def result():
    return locate(replace(small_case(), classical=Classical(amount=1e12)))


def test_the_field_of_regard(result):
    seen = (1e12 * small_fields()[:3] >= 0.3e-3).any("time").sum("sample")
    assert set(seen.values.ravel()) == {0, 1, 2, 3}
    np.testing.assert_array_equal(result["classical"]["field_of_regard"], seen)


def test_the_possible_source_region(result):
    fields = small_fields().values.astype(float)
    exact = np.corrcoef(MEASURED, fields.reshape(6, -1).T)[0, 1:].reshape(fields.shape[1:])
    found = result["classical"]
    np.testing.assert_allclose(found["correlation"], exact.max(0), atol=1e-4)
    np.testing.assert_allclose(found["correlation_by_step"], exact.max((1, 2)), atol=1e-4)
    at_best = np.take_along_axis(exact, found["correlation_h"].values.astype(int)[None], 0)[0]
    np.testing.assert_allclose(at_best, exact.max(0), atol=1e-4)


def test_the_cost_function(result):
    exact, found = least_cost(small_fields(), 1e-3), result["classical"]
    assert abs(found["cost_amount"] - exact.sum(0)).sum() < 0.005 * exact.sum()
    assert abs(found["cost_amount_by_step"] - exact.sum((1, 2))).sum() < 0.005 * exact.sum()
    assert (
        abs(found["cost_amount"] - least_cost(small_fields(), 1e-2).sum(0)).sum()
        > 0.05 * exact.sum()
    )


def test_the_map_source(result):
    def misfit(u):
        draws, amounts = prior_draws(u.reshape(4, -1))
        log_likelihood = published_log_likelihood(small_samples(), concentrations(draws, amounts))
        return -log_likelihood - np.log(np.cos(np.radians(draws["lat"])))

    search = {"popsize": 60, "tol": 1e-5, "vectorized": True, "updating": "deferred"}
    best = optimize.differential_evolution(
        misfit, [(0, 1 - 1e-9)] * 4, seed=0, polish=False, **search
    )
    found = summarise(result)["map_source"]
    sines = np.sin(np.radians([40, found["lat"], 46]))
    u = (found["lon"] - 10) / 8, np.diff(sines)[0] / np.ptp(sines), found["start_h"] / 12
    assert misfit(np.array([*u, (found["log10_amount"] - 11) / 3])) < best.fun + 0.002
    # The prior's density goes as cos(lat), so a particle may well have a higher likelihood.
    particles, height = result["particles"], result["classical"].attrs["map_log_likelihood"]
    heights = particles["log_likelihood"] + np.log(np.cos(np.radians(particles["lat"])))
    assert height + np.log(np.cos(np.radians(found["lat"]))) > heights.max()


def test_the_report_says_that_they_are_not_probabilities(tmp_path):
    case = jaxrecon.load_case(write_small_case(tmp_path, keys="classical = true"))
    jaxrecon.save(locate(case), tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    for words in ("These are not probabilities", "Field of regard", "Least cost", "<th>MAP</th>"):
        assert words in page


def test_a_known_site_with_more_samples_than_steps(tmp_path):
    fields = small_fields().isel(lon=3, lat=2, time=slice(2, 6), drop=True)
    result = locate(replace(small_case(fields=fields), classical=Classical()))
    exact = least_cost(fields, 1e-3)
    np.testing.assert_allclose(
        result["classical"]["cost_amount_by_step"], exact, atol=2e-3 * exact.sum()
    )
    assert "report.html" in jaxrecon.save(result, tmp_path)


@pytest.mark.slow
def test_the_map_of_a_lasting_release_is_not_the_corner_of_its_prior():
    case = small_case(model_error=None, release="constant")
    found = summarise(locate(replace(case, classical=Classical())))
    assert found["map_source"]["log10_amount"] > found["parameters"]["log10_amount"]["quantiles"][0]
