import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest
from scipy import stats

from jaxrecon.sampling import variates

KEY, SIZE = jr.key(0, impl="philox4x32"), 200_000
binomial, log_beta = jax.jit(variates.binomial), jax.jit(variates.log_beta)


def draw_binomial(count, weight, other):
    return np.asarray(binomial(KEY, *(jnp.full(SIZE, x) for x in (count, weight, other))))


def fit(draws, law):
    """The p-value of a chi-squared test on the law's percentiles and far tails."""
    cuts = np.unique(law.ppf([1e-4, 1e-3, *np.arange(1, 100) / 100, 0.999, 0.9999]))
    cuts = cuts[law.sf(cuts) > 1e-5]
    seen = np.bincount(np.searchsorted(cuts, draws), minlength=len(cuts) + 1)
    return stats.chisquare(seen, len(draws) * np.diff([0, *law.cdf(cuts), 1])).pvalue


@pytest.mark.parametrize("x64", [False, True])
def test_binomial_matches_scipy(x64):
    cases = [(1, 0.3), (7, 0.5), (19, 0.5), (20, 0.5), (40, 0.7), (1000, 0.0099), (1000, 0.0101)]
    cases += [(10**8, p) for p in (0.3, 0.5, 3e-8, 2e-7, 1 - 3e-8, 1 - 1e-5)] + [(2**31 - 1, 0.4)]
    with jax.enable_x64(x64):
        for count, p in cases:
            draws = draw_binomial(count, 3 * p, 3 * (1 - p))
            assert fit(draws, stats.binom(count, p)) > 1e-4, (count, p)


def test_huge_binomial_draws_have_the_right_spread_and_last_digits():
    draws = draw_binomial(10**8, 0.3, 0.7)
    assert draws.var() == pytest.approx(2.1e7, rel=4 * (2 / SIZE) ** 0.5)
    assert stats.chisquare(np.bincount(draws % 8)).pvalue > 1e-4
    assert fit(draws, stats.binom(10**8, 0.300002)) < 1e-4  # The test can fail.


@pytest.mark.parametrize(
    ("count", "weight", "other", "expected"),
    [(0, 1.0, 1.0, 0), (9, 0.0, 1.0, 0), (9, 0.0, 0.0, 0), (10**8 + 1, 1e-30, 0.0, 10**8 + 1)],
)
def test_certain_binomial_draws(count, weight, other, expected):
    assert (draw_binomial(count, weight, other) == expected).all()


def draw_log_beta(*shapes):
    return np.asarray(log_beta(KEY, jnp.asarray(np.tile(np.c_[list(shapes)], SIZE))), float)


@pytest.mark.parametrize("x64", [False, True])
def test_beta_matches_scipy(x64):
    with jax.enable_x64(x64):
        for shapes in [(0.05, 2.0), (0.5, 0.5), (1.0, 1.0), (3.0, 60.0), (1.0, 1e8), (6e7, 1e8)]:
            logs = draw_log_beta(*shapes)
            # Not `fit`: at 1e8 a percentile is so narrow that it sees float32's own grid.
            assert stats.kstest(np.exp(logs[0]), stats.beta(*shapes).cdf).pvalue > 1e-4, shapes
            np.testing.assert_allclose(np.exp(logs).sum(0), 1, rtol=1e-6)


def test_a_beta_shape_of_zero_gets_nothing():
    assert (draw_log_beta(0.0, 0.3) == np.array([[-np.inf], [0]])).all()
    assert (draw_log_beta(0.0, 0.0) == -np.inf).all()
