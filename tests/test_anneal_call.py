"""`jaxrecon.anneal`: hard targets, and the ways in which an evidence goes wrong."""

import json
import time

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax.tree_util import Partial
from scipy import stats

import jaxrecon
from hard_targets import region_masses
from jaxrecon import InputError, Sampler
from jaxrecon.sampling import Box
from jaxrecon.simulate.targets import HARD_TARGETS

UNIT = Box([0.0], [1.0])


def _steps(heights, x):
    return heights[jnp.clip(jnp.floor(10 * x[0]).astype(int), 0, 9)]


def steps(*heights):
    """A log likelihood that is constant within each tenth of `UNIT`."""
    return Partial(_steps, jnp.asarray(np.resize(heights, 10), float))


def assert_evidence(result, exact):
    assert result.attrs["converged"]
    assert result.attrs["log_evidence"] == pytest.approx(
        exact, abs=4 * result.attrs["log_evidence_error"] + 1e-4
    )


@pytest.mark.parametrize("name", HARD_TARGETS)
@pytest.mark.slow
def test_hard_targets(name):
    target = HARD_TARGETS[name]()
    result = jaxrecon.anneal(target.prior, target.log_likelihood)
    assert_evidence(result, target.log_evidence)
    assert result.attrs["log_evidence_error"] <= 0.03
    np.testing.assert_allclose(region_masses(result, target), target.masses, atol=0.02)


@pytest.mark.parametrize("sampler", [Sampler(), Sampler(num_stages=8, reference_blur=3)])
def test_a_correlated_normal_in_a_corner_of_the_prior(sampler):
    normal = dist.MultivariateNormal(jnp.zeros(2), 0.01 * jnp.array([[1, 0.8], [0.8, 1]]))
    result = jaxrecon.anneal(
        dist.Uniform(jnp.zeros(2), 1), lambda x: normal.log_prob(x), sampler=sampler
    )
    quadrant = 1 / 4 + np.arcsin(0.8) / (2 * np.pi)
    assert_evidence(result, np.log(quadrant))
    mean = 0.1 * 1.8 / (2 * np.sqrt(2 * np.pi) * quadrant)
    square = 0.01 * (1 + 0.8 * 0.6 / (2 * np.pi * quadrant))
    np.testing.assert_allclose(result["summary"]["mean"], mean, rtol=0.03)
    np.testing.assert_allclose(result["summary"]["sd"], np.sqrt(square - mean**2), rtol=0.03)
    assert result["posterior"]["x0"].min() >= 0


@pytest.mark.parametrize("method", ["auto", "published"])
class TestEitherMethod:
    def test_dead_particles_count(self, method):
        result = jaxrecon.anneal(UNIT, steps(0, *[-np.inf] * 9), method=method)
        assert_evidence(result, -2.303)
        assert result.attrs["information_gain"] == pytest.approx(
            -result.attrs["log_evidence"], abs=1e-5
        )
        assert result["posterior"]["x0"].max() <= 0.1

    def test_a_likelihood_that_is_constant_within_cells(self, method):
        heights = np.array([0, -30, 2, 2, -1, 0, 0, -5, 3, 0])
        assert_evidence(
            jaxrecon.anneal(UNIT, steps(*heights), method=method), np.log(np.exp(heights).mean())
        )

    def test_an_asymmetric_problem_has_the_right_sign(self, method):
        result = jaxrecon.anneal(dist.Exponential(1.0), lambda x: -50 * x[0], method=method)
        assert_evidence(result, -3.932)
        assert result["summary"]["mean"][0] == pytest.approx(1 / 51, rel=0.1)

    @pytest.mark.parametrize(
        ("heights", "message"),
        [
            ([-np.inf], r"zero at all \d+ points tried, such as x0 = 0\.\d+"),
            ([0] * 9 + [np.nan], r"NaN or \+inf at x0 = 0\.9"),
            ([-1e8], r"precision is only 8"),
        ],
    )
    def test_a_broken_likelihood_is_an_error_that_shows_where(self, method, heights, message):
        with pytest.raises(InputError, match=message):
            jaxrecon.anneal(UNIT, steps(*heights), method=method)


def test_the_stated_error_is_the_scatter_over_thirty_seeds():
    heights = np.array([0, -30, 2, 2, -1, 0, 0, -5, 3, 0])
    for method in ("auto", "published"):
        runs = [
            jaxrecon.anneal(UNIT, steps(*heights), method=method, seed=seed).attrs
            for seed in range(30)
        ]
        exact = np.log(np.exp(heights).mean())
        chi2 = sum(((run["log_evidence"] - exact) / run["log_evidence_error"]) ** 2 for run in runs)
        assert 1e-4 < stats.chi2.cdf(chi2, 30) < 1 - 1e-4


def test_chains_that_cannot_move_are_reported():
    class Integers(Box):
        def sample(self, key, num_draws):
            return jnp.zeros((num_draws, 1))

    result = jaxrecon.anneal(Integers([0.0], [1.0]), steps(0), method="published")
    assert "No MT-DREAM(ZS) move was accepted" in json.loads(result.attrs["warnings"])[0]


def test_a_missed_error_target_is_reported(monkeypatch):
    monkeypatch.setattr("jaxrecon.analysis.auto._MAX_CHAINS", 1)
    result = jaxrecon.anneal(UNIT, steps(0, -3), sampler=Sampler(error_target=0.001, num_stages=1))
    assert not result.attrs["converged"]
    assert "above its target of 0.001" in json.loads(result.attrs["warnings"])[0]


def test_a_numpyro_model_can_be_the_likelihood():
    """NumPyro's handlers are global, so this fails if two threads trace the model at once."""
    seen = np.linspace(-1, 1, 12)

    def model():
        mean = numpyro.sample("mean", dist.Normal())
        for number, value in enumerate(seen):
            time.sleep(0.002)  # Lets any other thread in.
            numpyro.sample(f"seen {number}", dist.Normal(mean), obs=value)

    def log_likelihood(x):
        terms = numpyro.infer.log_likelihood(model, {"mean": x[0]}, batch_ndims=0)
        return sum(terms.values())

    exact = stats.multivariate_normal.logpdf(seen, cov=np.eye(12) + 1)
    assert_evidence(jaxrecon.anneal(dist.Normal(), log_likelihood), exact)
