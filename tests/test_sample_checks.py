"""Predictive intervals, outliers and leaving one out, against quadrature without each sample."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import jaxrecon
from jaxrecon import Likelihood, locate, summarise
from jaxrecon.simulate.network import Network
from small_case import (
    concentrations,
    prior_draws,
    published_log_likelihood,
    small_case,
    small_samples,
    uniform_draws,
    weighed,
)


@pytest.fixture(scope="module")
def result():
    return locate(small_case(model_error=0.5))


@pytest.fixture(scope="module")
def plain():
    """Draws from the prior, their concentrations, and their weights without the given rows."""
    draws, amounts = prior_draws(uniform_draws(4))
    concentration = concentrations(draws, amounts)

    def weight(*left_out):
        table = small_samples().drop(list(left_out))
        return weighed({}, published_log_likelihood(table, concentration[:, table.index], 0.5))[
            "weight"
        ]

    return draws, concentration, weight


def measurement(row, concentration):
    """The distribution of one sample, by Eq. 19 or Eq. 23."""
    sample = small_samples().iloc[row]
    if sample.detected:
        scale = np.hypot(sample.uncertainty, 0.5 * sample.value) / np.sqrt(np.pi)
        return stats.t(2, concentration[:, row], scale)
    return stats.lognorm(0.8, scale=(0.05 + concentration[:, row]) * np.exp(-0.32))


def test_predictive_intervals(result, plain):
    _, concentration, weight = plain
    weight, found = weight(), result["predicted"]["measurement"].values
    for row in range(6):
        for level, value, tolerance in zip(
            (0.025, 0.5, 0.975), found[:, row], (0.012, 0.06, 0.012), strict=True
        ):
            below = weight @ measurement(row, concentration).cdf(value)
            assert below == pytest.approx(level, abs=tolerance) or (value == 0 and below > level)


def test_leaving_each_sample_out(result, plain):
    draws, concentration, weight = plain
    checks, whole = result["checks"], weight()
    east = 111.195 * np.cos(np.radians(whole @ draws["lat"])) * draws["lon"]
    km = np.stack([east, 111.195 * draws["lat"]], 1)
    assert checks["reliable"].all()
    assert checks["shift_km"].max() > 20
    for row, limit in enumerate([0.9, 1.3, 0.8, 0.3, 0.3, 0.3]):
        without = weight(row)
        spreads = [np.sqrt(np.cov(km.T, aweights=own).trace()) for own in (without, whole)]
        exact = {
            "chance_below": (without @ measurement(row, concentration).cdf(limit), 0.04),
            "shift_km": (np.linalg.norm((without - whole) @ km), 6),
            "spread_factor": (spreads[0] / spreads[1], 0.05),
            "amount_factor": (10 ** ((without - whole) @ draws["log10_amount"]), 0.07),
        }
        for name, (value, tolerance) in exact.items():
            assert checks[name][row] == pytest.approx(value, abs=tolerance), (name, row)


def test_reweighting_owns_up_when_all_rests_on_one_sample():
    samples = small_samples().assign(detected=[True] + [False] * 5, uncertainty=1e-4)
    result = locate(small_case(samples, model_error=0.0))
    assert result["checks"]["reliable"].values.tolist() == [False] + [True] * 5
    assert "Leaving out row 1 (A) would change" in " ".join(summarise(result)["warnings"])


@pytest.mark.slow
def test_planted_outliers_are_flagged_and_the_rest_are_covered(tmp_path):
    rng = np.random.default_rng(0)
    network = Network.draw(rng)
    case = network.case(network.releases(rng), rng)
    samples = case.samples.copy()
    strongest, next_strongest = samples["value"].nlargest(2).index
    samples.loc[0, ["detected", "value"]] = True, 5.0
    samples.loc[strongest, "value"] *= 100
    samples.loc[next_strongest, "detected"] = False
    result = locate(replace(case, samples=samples))
    planted, flagged = samples["id"][[0, strongest, next_strongest]], summarise(result)["outliers"]
    assert set(planted) <= set(flagged)
    assert len(flagged) <= 6
    low, _, high = result["predicted"]["measurement"].values
    assert samples["value"].between(low, high)[samples["detected"]].mean() > 0.85
    assert "more than chance" not in " ".join(summarise(result)["warnings"])
    jaxrecon.save(result, tmp_path)
    assert (tmp_path / "report.html").read_text().count("<td>outlier") == len(flagged)

    tight = locate(replace(case, likelihood=Likelihood(model_error=0.0)))
    assert "outliers, more than chance allows" in " ".join(summarise(tight)["warnings"])


def test_a_result_without_checks_still_gives_a_report(result, tmp_path):
    """As results from before 0.4.0 are."""
    older = result.copy()
    del older["checks"]
    jaxrecon.save(older, tmp_path)
    assert "Measured against predicted" in (tmp_path / "report.html").read_text()
