"""MT-DREAM(ZS) on its own."""

from collections import Counter

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest
from scipy import stats

from jaxrecon.sampling import Dream
from jaxrecon.sampling.archive import Archive
from jaxrecon.sampling.bits import draw_bits
from jaxrecon.sampling.diagnostics import r_hat
from jaxrecon.sampling.proposals import SnookerLine, Subspace

FACTOR = np.array([[1.0, 0, 0], [1.6, 1.2, 0], [-0.1, 0.2, 0.3]])
WHITENER = np.linalg.inv(FACTOR)


def correlated(x):
    return -0.5 * ((WHITENER @ x) ** 2).sum()


def exact_draws(count, seed):
    return jnp.asarray(np.random.default_rng(seed).normal(size=(count, 3)) @ FACTOR.T)


def sample(kernel, log_density, positions, archive, num_warmup, num_draws, capacity=4096):
    def run(key):
        state = kernel.init(log_density, positions, archive, capacity)
        return kernel.sample(key, state, log_density, num_warmup=num_warmup, num_draws=num_draws)

    return jax.jit(run)(jr.key(0, impl="philox4x32"))


def invariance(kernel):
    """The least p-value and the acceptance, after 20 moves from exact draws."""
    draws = sample(
        kernel, correlated, exact_draws(20_000, 1), exact_draws(64, 2), 0, 20, capacity=64
    )
    white = np.asarray(draws.position[:, -1]) @ WHITENER.T
    tests = [stats.kstest(column, "norm") for column in white.T]
    tests.append(stats.kstest((white**2).sum(1), "chi2", (3,)))
    return min(test.pvalue for test in tests), draws.acceptance.mean()


@pytest.mark.parametrize("snooker", [0.0, 1.0])
@pytest.mark.parametrize(("num_tries", "num_pairs"), [(1, 1), (2, 3), (3, 1), (5, 2)])
def test_each_move_preserves_the_target(snooker, num_tries, num_pairs):
    p_value, acceptance = invariance(Dream(num_tries, num_pairs, snooker_probability=snooker))
    assert p_value > 1e-4
    assert 0.15 < acceptance < 0.9


def test_a_snooker_move_without_its_jacobian_is_caught(monkeypatch):
    monkeypatch.setattr(SnookerLine, "log_jacobian", lambda _, points: jnp.zeros(points.shape[:2]))
    assert invariance(Dream(2, snooker_probability=1.0))[0] < 1e-4


@pytest.mark.parametrize("num_chains", [1, 8])
def test_each_chain_has_the_right_variance_and_only_accepted_states(num_chains, tmp_path):
    start = 5 * exact_draws(num_chains, 1)
    draws = sample(Dream(), correlated, start, 5 * exact_draws(30, 2), 3000, 30_000)
    np.save(tmp_path / "draws.npy", draws.position)
    white = np.load(tmp_path / "draws.npy") @ WHITENER.T
    np.testing.assert_allclose(white.var(1), 1, atol=0.15)
    moved = (np.diff(white, axis=1) != 0).any(-1).mean(1)
    np.testing.assert_allclose(moved, draws.acceptance, atol=1e-3)
    assert draws.r_hat.max() < 1.01


def test_units_change_nothing():
    # Powers of two, so that rounding is the same and the chains can be compared draw by draw.
    unit = jnp.array([2.0**40, 1.0, 2.0**-40])
    plain = sample(Dream(), correlated, exact_draws(50, 1), exact_draws(30, 2), 50, 50)
    start, archive = (exact_draws(n, seed) * unit[None] for n, seed in ((50, 1), (30, 2)))
    scaled = sample(Dream(), lambda x: correlated(x / unit), start, archive, 50, 50)
    np.testing.assert_allclose(scaled.position / unit[None, None], plain.position, atol=1e-3)


def test_unit_jumps_carry_chains_between_modes_in_proportion():
    def two_modes(x):
        return jnp.logaddexp(jnp.log(4.0) - ((x + 20) ** 2).sum() / 2, -((x - 20) ** 2).sum() / 2)

    def share_in_small_mode(period):
        # In 3 dimensions, the usual jump size would be nearly 1 anyway.
        both = jr.normal(jr.key(1), (2000, 6)) + 20 * jnp.tile(
            jnp.array([[1.0], [-1.0]]), (1000, 1)
        )
        kernel = Dream(unit_jump_period=period, num_crossovers=1, snooker_probability=0.0)
        return (
            sample(kernel, two_modes, both, both[:200], 0, 200, 200).position[:, -1, 0] > 0
        ).mean()

    assert share_in_small_mode(5) == pytest.approx(0.2, abs=0.04)
    assert share_in_small_mode(0) > 0.4


def test_crossover_learns_that_a_thin_ridge_needs_whole_jumps():
    def ridge(x):
        return -0.5 * (x[0] ** 2 + ((x[1:] - x[0]) ** 2).sum() / 0.02**2)

    white = np.random.default_rng(0).normal(size=(200, 4))
    exact = jnp.asarray(white[:, :1] + white * [0, 0.02, 0.02, 0.02])
    probability = sample(Dream(), ridge, exact[:50], exact[50:], 300, 4).state.crossover.probability
    assert probability.sum() == pytest.approx(1, abs=1e-5)
    assert probability[2] > 0.55 > 0.2 > probability[0] > 0


def test_the_archive_takes_the_chains_at_every_kth_step_until_frozen():
    kernel = Dream(thinning=4)
    state = kernel.init(correlated, exact_draws(5, 1), exact_draws(10, 2), capacity=20)
    step, sizes, archives = eqx.filter_jit(kernel.step), [], []
    for index in range(12):
        state, _ = step(jr.key(index), state, correlated, False)
        sizes.append(int(state.archive.size))
        archives.append(state.archive.states)
        if index == 3:
            np.testing.assert_array_equal(state.archive.states[10:15], state.chains.position)
    assert sizes == [10] * 3 + [15] * 4 + [20] * 5
    np.testing.assert_array_equal(archives[7], archives[11])


def test_the_archive_s_spread_is_that_of_all_chains():
    positions = jnp.arange(16.0)[:, None]
    archive = Archive.of(jnp.tile(positions, (256, 1))).add(positions, jnp.asarray(True))
    assert archive.spread[0] == pytest.approx(np.arange(16).std(), rel=0.15)


def test_archive_draws_are_uniform_without_replacement():
    archive = Archive.of(jnp.arange(4.0)[:, None], capacity=10)
    drawn = archive.draw(jr.bits(jr.key(0), (3, 24_000)))
    counts = Counter(map(tuple, np.concatenate(drawn, 1).tolist()))
    assert all(len(set(rows)) == 3 for rows in counts)
    assert len(counts) == 24
    assert stats.chisquare(list(counts.values())).pvalue > 1e-4


def some_jumps(differences, crossover, stretch, jitter):
    num_jumps, num_chains, dim = differences.shape[1:]
    *bits, signs = draw_bits(jr.key(1), (num_chains,), (num_chains, dim), (num_jumps, num_chains))
    subspace = Subspace.draw(*bits, jnp.full(num_chains, crossover), stretch, jnp.full(dim, jitter))
    return subspace.jumps(signs, list(differences), jnp.asarray(False))


def test_moves_with_a_large_jitter_preserve_the_target():
    """The tries of a move share their noise, so only their own signs keep them symmetric."""
    p_value, acceptance = invariance(Dream(snooker_probability=0.0, jitter=0.7))
    assert p_value > 1e-4
    assert acceptance > 0.15


def test_the_stretch_and_the_jitter_have_their_sizes_and_are_independent():
    ones = jnp.ones((1, 1, 40_000, 2))
    stretch, jitter = (
        some_jumps(ones, 1.0, 0.2, 0.0) / 1.19 - 1,
        some_jumps(0 * ones, 1.0, 0.0, 3.0),
    )
    assert stats.kstest(stretch.ravel(), "uniform", (-0.2, 0.4)).pvalue > 1e-4
    assert (jitter.mean(), jitter.std()) == pytest.approx((0, 3), abs=0.04)
    assert abs(np.corrcoef(stretch.ravel(), jitter.ravel())[0, 1]) < 0.015


def test_thinning_keeps_every_nth_draw():
    state = Dream().init(correlated, exact_draws(4, 1), exact_draws(30, 2))
    every, thinned = (
        Dream().sample(jr.key(0), state, correlated, num_warmup=7, num_draws=30 // thin, thin=thin)
        for thin in (1, 3)
    )
    np.testing.assert_allclose(thinned.position, every.position[:, 2::3], atol=1e-5)
    np.testing.assert_allclose(thinned.acceptance, every.acceptance)


@pytest.mark.parametrize("num_pairs", [1, 3])
def test_jumps_have_the_size_of_eq_34(num_pairs):
    jumps = some_jumps(2**0.5 * jr.normal(jr.key(0), (num_pairs, 1, 40_000, 6)), 0.5, 0.0, 0.0)
    assert (jumps**2).sum(-1).mean() == pytest.approx(2.38**2, rel=0.03)
    assert (jumps != 0).sum(-1).mean() == pytest.approx(3 + 0.5**6, rel=0.02)


def test_an_archive_of_identical_rows_stays_finite_and_shows_in_the_diagnostics():
    draws = sample(Dream(), correlated, jnp.ones((4, 3)), jnp.ones((10, 3)), 30, 30)
    assert np.isfinite(draws.state.crossover.probability).all()
    assert (draws.acceptance == 0).all()
    assert np.isposinf(draws.r_hat).all()


def test_nan_is_rejected_and_reported():
    def partly_nan(x):
        return jnp.where(x[0] > 1, jnp.nan, correlated(x))

    draws = sample(Dream(), partly_nan, jnp.zeros((8, 3)), exact_draws(30, 2), 0, 100)
    assert draws.position[..., 0].max() <= 1 < draws.fault.position[0]
    assert draws.fault.total > 0


def test_r_hat_is_the_variance_ratio_and_sees_a_common_drift():
    noise = np.random.default_rng(0).normal(size=(400, 1000, 1))
    offsets = stats.norm.ppf((np.arange(400) + 0.5) / 400)[:, None, None]
    assert r_hat(jnp.asarray(noise))[0] == pytest.approx(1, abs=0.002)
    assert r_hat(jnp.asarray(noise + offsets))[0] == pytest.approx(2**0.5, abs=0.01)
    assert r_hat(jnp.asarray(noise + np.linspace(0, 3, 1000)[:, None]))[0] > 1.1
