"""The pure annealing loop and its pieces."""

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import stats

from jaxrecon import sampling
from jaxrecon.sampling import Mover, Path, Schedule, StandardNormal, weights
from jaxrecon.sampling.mixture import DEGREES_OF_FREEDOM, fit_mixture
from jaxrecon.sampling.pilot import temper
from jaxrecon.sampling.schedules import direct_schedule, respace
from jaxrecon.sampling.weights import information_gain

anneal = eqx.filter_jit(sampling.anneal)
KEY = jr.key(0, impl="philox4x32")
MEASURED, NOISE = np.array([2.0, -1.0]), 0.2
LOG_EVIDENCE = stats.norm.logpdf(MEASURED, 0, np.hypot(1, NOISE)).sum()
CONJUGATE = Path(StandardNormal(2), lambda x: norm.logpdf(MEASURED, x, NOISE).sum())
SHORT = Schedule(jnp.geomspace(0.01, 1, 20).at[-1].set(1))


def z_score(particles):
    found = sampling.evidence(particles.log_weight)
    assert found.error < 0.05
    return abs(found.log_evidence - LOG_EVIDENCE) / found.error


def test_the_published_schedule():
    betas = np.concatenate([[0], sampling.published_schedule().betas])
    assert (betas.size, betas[-1]) == (200, 1)
    np.testing.assert_allclose(np.diff(betas[:40]), 0.01 / 39, rtol=1e-4)
    np.testing.assert_allclose(betas[40:] / betas[39:-1], 100 ** (1 / 160), rtol=1e-5)


def test_evidence_posterior_and_information_match_the_closed_form():
    particles = anneal(KEY, CONJUGATE, SHORT, Mover(num_moves=3), 8192)
    assert z_score(particles) < 4
    variance = 1 / (1 + NOISE**-2)
    mean = variance * MEASURED / NOISE**2
    found = weights.mean_and_sd(particles.position[:, 0], weights.normalise(particles.log_weight))
    assert found == pytest.approx((mean[0], variance**0.5), abs=0.015)
    gain = information_gain(particles.log_weight, particles.densities.log_likelihood)
    assert gain == pytest.approx((variance + mean**2 - 1 - np.log(variance)).sum() / 2, abs=0.1)


def test_moves_at_the_wrong_beta_are_caught():
    class TooCold(Mover):
        def __call__(self, key, state, tally, path, beta, *, adapt):
            return super().__call__(key, state, tally, path, 1.15 * beta, adapt=adapt)

    assert z_score(anneal(KEY, CONJUGATE, SHORT, TooCold(num_moves=3), 8192)) > 6


@pytest.mark.slow
def test_adaptive_and_frozen_runs_agree():
    adaptive, frozen = eqx.filter_jit(temper)(KEY, CONJUGATE, Mover(num_moves=3), 4096, 0.9)
    assert frozen.betas[frozen.num_stages - 1] == 1
    assert adaptive.log_weight[0] == pytest.approx(LOG_EVIDENCE, abs=0.12)
    for schedule in (frozen, respace(frozen, 7)):
        particles = anneal(jr.fold_in(KEY, 1), CONJUGATE, schedule, Mover(num_moves=3), 8192)
        assert z_score(particles) < 4
        assert particles.tally.moves == 3 * (schedule.num_stages - 1)


def test_the_r_hat_rule_moves_until_the_chains_mix_or_says_that_they_did_not():
    loose, strict = (
        anneal(KEY, CONJUGATE, SHORT, Mover(r_hat_limit=jnp.asarray(limit), max_moves=64), 1024)
        for limit in (1.5, 1.001)
    )
    assert 19 * 4 <= loose.tally.moves < strict.tally.moves == 19 * 64
    assert (loose.tally.unmixed_stages, strict.tally.unmixed_stages) == (0, 19)
    assert z_score(strict) < 4


def test_runs_work_under_vmap_with_independent_streams():
    def run(key, measured):
        path = Path(StandardNormal(2), lambda x: norm.logpdf(measured, x, NOISE).sum())
        return sampling.anneal(key, path, SHORT, Mover(), 4096)

    measured = jnp.array([[2.0, -1.0], [2.0, -1.0], [0.0, 0.0]])
    particles = jax.jit(jax.vmap(run))(jr.split(KEY, 3), measured)
    found = jax.vmap(sampling.evidence)(particles.log_weight)
    exact = stats.norm.logpdf(measured, 0, np.hypot(1, NOISE)).sum(1)
    assert (abs(found.log_evidence - exact) < 4 * found.error).all()
    assert len(np.unique(particles.position.reshape(-1, 2), axis=0)) == 3 * 4096


def test_the_batch_size_leaves_the_answer_alone():
    small = Path(CONJUGATE.prior, CONJUGATE.log_likelihood, batch_size=7)
    first, second = (
        anneal(KEY, path, direct_schedule(), Mover(), 100) for path in (CONJUGATE, small)
    )
    np.testing.assert_allclose(first.log_weight, second.log_weight, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dim", [3, 12])
def test_the_mixture_has_scipys_density_and_draws_from_it(dim):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(4000, dim)) @ rng.normal(size=(dim, dim)) / dim
    points[:1000] = points[:1000] / 20 + 10
    mixture = jax.jit(fit_mixture, static_argnums=3)(KEY, jnp.asarray(points), 4000, 4)
    draws = np.asarray(mixture.sample(KEY, 20_000))
    assert (draws.mean(1) > 5).mean() == pytest.approx(0.25, abs=0.02)

    shares, factors = np.exp(mixture.log_share), np.moveaxis(np.array(mixture.factor, float), -1, 0)
    parts = list(zip(shares, np.array(mixture.mean).T, factors, strict=True))
    density = sum(
        s * stats.multivariate_t.pdf(draws[:50], m, f @ f.T, DEGREES_OF_FREEDOM)
        for s, m, f in parts
    )
    np.testing.assert_allclose(
        jax.vmap(mixture.log_density)(draws[:50]), np.log(density), atol=0.02
    )

    def cdf(x):
        return sum(
            s * stats.t.cdf(x, DEGREES_OF_FREEDOM, m[-1], np.linalg.norm(f[-1]))
            for s, m, f in parts
        )

    assert stats.kstest(draws[:, -1], cdf).pvalue > 1e-4


@pytest.mark.parametrize("xp", [np, jnp])
def test_every_summary_uses_the_weights(xp):
    values, log_weight = (
        xp.array([5.0, 1.0, 9.0]),
        xp.array([np.log(0.01), np.log(0.99), -np.inf]) - 800,
    )
    weight = weights.normalise(log_weight)
    assert weights.mean_and_sd(values, weight) == pytest.approx((1.04, 4 * 0.0099**0.5), rel=1e-3)
    assert weights.quantiles(values, weight, xp.array([0.0, 0.975, 0.995, 1.0])).tolist() == [
        1,
        1,
        5,
        5,
    ]
    assert np.bincount(weights.resample(weight, 1000, 0.5), minlength=3).tolist() == [10, 990, 0]
    assert weights.evidence(log_weight).log_evidence == pytest.approx(-800 - np.log(3), abs=1e-3)
