"""The published sampler, against a small model written again in NumPy.

In the joint-distribution tests (Geweke 2004) each chain starts at an exact draw of the parameters
and has its own data drawn from them. Sweeps must leave the mean of every statistic unchanged.
"""

import functools
from typing import NamedTuple
from unittest import mock

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest
from scipy import special, stats

from jaxrecon.spectrum import published
from jaxrecon.spectrum.published import background, conditionals, gibbs
from jaxrecon.spectrum.response import Response, Tails, standard_line

KEY = jr.key(0, impl="philox4x32")
CHAINS, SWEEPS, ATOMS, DEPTH, SHIFTS, CELLS, EVENTS = 6000, 10, 4, 3, 3, 5, 8
ALPHA, NU, CONCENTRATION = 1.5, (2.0, 1.5), np.array([60.0, 80.0, 120.0])
LOW, HIGH, REACH, HEIGHT, TAIL_LENGTH = 10.0, 20.0, 2.0, 20.0, np.array([1.5, 1.0])
EDGES = np.array([10, 10.5, 11.5, 12, 13, 13.4, 14, 15, 16, 16.5, 17, 18.2, 19, 20, 20, 20])
CELL_EDGES, BASE = np.linspace(LOW, HIGH, CELLS + 1), np.array([1.0, 2.0, 1.0, 0.5, 0.5])
ETA = np.log([0.5, 0.7, 0.9, 0.2, 0.1])
ETA_SCALE = np.diag([0.25, 0.2, 0.25, 0.5, 0.5]) + 0.1 * np.eye(5, k=-1)


class Case(NamedTuple):
    binned: bool
    shift_draw: str
    steps: bool
    tails: bool


BINNED = Case(binned=True, shift_draw="exact", steps=True, tails=False)
LISTED = Case(binned=False, shift_draw="fixed", steps=False, tails=True)


def model_of(case):
    size, span = 5 if case.tails else 3, jnp.array([LOW, HIGH])
    lengths = jnp.asarray(TAIL_LENGTH) if case.tails else None
    steps = published.StepsBelowPeaks(jnp.asarray(BASE), span, jnp.asarray(HEIGHT))
    binned = {"edges": EDGES, "counts": np.zeros(len(EDGES) - 1)}
    return published.build_model(
        Response(jnp.asarray(ETA[:size]), span, jnp.asarray(REACH), lengths),
        **(binned if case.binned else {"events": np.full(EVENTS, LOW)}),
        eta_scale=ETA_SCALE[:size, :size],
        centre=steps if case.steps else BASE,
        alpha=ALPHA,
        num_atoms=ATOMS,
        depth=DEPTH,
        num_shifts=SHIFTS,
        concentration=CONCENTRATION,
        shift_draw=case.shift_draw,
        nu=NU,
    )


def centre_of(case, position, weight):
    below = np.clip((position[..., None] - CELL_EDGES[:-1]) / np.diff(CELL_EDGES), 0, 1)
    return BASE + case.steps * HEIGHT * (weight[..., None] * below).sum(1)


def draw_prior(rng, case):
    position, sticks = rng.uniform(LOW, HIGH, (CHAINS, ATOMS)), rng.beta(1, ALPHA, (CHAINS, ATOMS))
    sticks[:, -1] = 1
    weight = sticks * np.c_[np.ones(CHAINS), np.cumprod(1 - sticks[:, :-1], axis=1)]
    shift = rng.integers(SHIFTS + 1, size=CHAINS, dtype=np.int32)
    inside = np.arange(CHAINS)[:, None], shift[:, None] + np.arange(CELLS)
    centre, mass = np.zeros((CHAINS, 2**DEPTH)), np.ones((CHAINS, 1))
    centre[inside] = centre_of(case, position, weight)
    for level, strength in enumerate(CONCENTRATION):
        halves = centre.reshape(CHAINS, 2**level, 2, -1).sum(-1)
        split = rng.gamma(2 * strength * halves / halves.sum(-1, keepdims=True).clip(1e-300))
        split /= split.sum(-1, keepdims=True).clip(1e-300)
        mass = (mass[..., None] * split).reshape(CHAINS, -1)
    eta = rng.normal(size=(CHAINS, 5 if case.tails else 3))
    return published.State(position, weight, mass[inside], rng.dirichlet(NU, CHAINS), shift, eta)


def sigma_at(eta, position):
    t = (position - LOW) / (HIGH - LOW)
    start, middle, end = np.exp(2 * eta[:, :3].T)[..., None]
    variance = start * (1 - t) * (1 - 2 * t) + middle * 4 * t * (1 - t) + end * t * (2 * t - 1)
    return np.sqrt(np.maximum(variance, np.minimum(start, end) / 4))


def shares_below(state, energy, nodes=16):
    """The peaks' and the background's distribution functions; the cells' by quadrature."""
    size = state.standard_eta.shape[1]
    eta = ETA[:size] + state.standard_eta @ ETA_SCALE[:size, :size].T
    ends = np.broadcast_to([LOW, HIGH], (len(eta), 2))
    energy = np.c_[ends, np.broadcast_to(energy, (len(eta), energy.shape[-1]))][:, None]

    def mixed(below, share):
        below = (below[..., 2:] - below[..., :1]) / (below[..., 1:2] - below[..., :1])
        return (share[..., None] * below).sum(1)

    def offsets(position, sigma):
        return np.clip(energy - position[..., None], -REACH, REACH) / sigma[..., None]

    tails = None
    if size > 3:  # Not built by its constructor, which would check for a single pair of masses.
        tails = Tails._make([np.exp(eta[:, 3:].T)[..., None, None], TAIL_LENGTH])
    lines = standard_line(offsets(state.position, sigma_at(eta, state.position)), tails)[0]
    middles, half = (CELL_EDGES[1:] + CELL_EDGES[:-1]) / 2, (HIGH - LOW) / CELLS / 2
    sigma = sigma_at(eta, middles)
    cells = sum(
        weight * special.ndtr(offsets(middles + half * node, sigma))
        for node, weight in zip(*special.roots_legendre(nodes), strict=True)
    )
    peak_share = state.balance[:, :1] * state.weight
    return mixed(lines, peak_share), mixed(cells, state.balance[:, 1:] * state.cell_mass)


def bin_shares(state, edges):
    return np.diff(sum(shares_below(state, edges))).clip(0)


@functools.cache
def simulate(case):
    """Exact states, their data as the model holds them, and a histogram to score them on."""
    rng = np.random.default_rng(0)
    state = draw_prior(rng, case)
    if case.binned:  # Totals on both sides of the binomial's change of method.
        shares = bin_shares(state, EDGES)
        counts = rng.multinomial(rng.choice([5, 30, 400], CHAINS), shares / shares.sum(1)[:, None])
        return state, (counts.astype(np.int32),), counts
    grid = np.linspace(LOW, HIGH, 101)  # Interpolation errs by under 1e-3.
    below = sum(shares_below(state, grid, nodes=8))
    energy = np.array([np.interp(rng.random(EVENTS), row, grid) for row in below])
    mask = np.arange(EVENTS) < rng.integers(3, EVENTS + 1, (CHAINS, 1))
    counts = np.diff(((energy[..., None] < EDGES) & mask[..., None]).sum(1))
    return state, (energy, mask), counts


def statistics(case, state, counts):
    state = published.State(*(np.asarray(x, float) for x in state))
    centre = centre_of(case, state.position, state.weight)
    centre /= centre.sum(1, keepdims=True)
    where = (state.position - LOW) / (HIGH - LOW) - 0.5
    moments = np.c_[where, state.weight, state.cell_mass, state.balance[:, 0], state.standard_eta]
    expected = counts.sum(1, keepdims=True) * bin_shares(state, EDGES)
    centred = bin_shares(state._replace(cell_mass=centre), EDGES)
    return np.c_[
        moments,
        moments**2,
        state.shift[:, None] == np.arange(SHIFTS + 1),
        state.shift[:, None] * (state.cell_mass - centre) ** 2,
        (state.weight * where).sum(1),
        (state.weight**2).sum(1),
        np.abs(state.cell_mass - centre).sum(1),
        np.log1p(special.kl_div(counts, expected + 1e-9).sum(1)),
        special.xlogy(counts, centred + 1e-9).sum(1) / counts.sum(1),
    ]


@functools.cache
def first_statistics(case):
    start, _, counts = simulate(case)
    return statistics(case, start, counts)


@jax.jit
@functools.partial(jax.vmap, in_axes=(0, 0, 0, None, None))
def run_chains(key, state, data, model, uncorrected):
    leaves, layout = jax.tree.flatten(model.data)
    own = jax.tree.unflatten(layout, [*data, *leaves[len(data) :]])
    model, correct = eqx.tree_at(lambda m: m.data, model, own), gibbs._correct
    # The planted error hangs on a traced flag, which saves a compilation.
    with mock.patch.object(gibbs, "_correct", lambda *a: [x | uncorrected for x in correct(*a)]):
        return jax.lax.scan(lambda s, k: published.sweep(k, s, model), state, jr.split(key, SWEEPS))


def worst_drift(case, model, uncorrected=False):
    """The largest z-score of a statistic's change, the first and last states, and the reports."""
    start, data, counts = simulate(case)
    inputs = jax.tree.map(jnp.asarray, (start, data))
    end, info = run_chains(jr.split(KEY, CHAINS), *inputs, model, uncorrected)
    change = statistics(case, end, counts) - first_statistics(case)
    drift = np.abs(change.mean(0)) / (change.std(0) + 1e-12) * CHAINS**0.5
    return drift.max(), start, end, info


LIMIT = stats.norm.isf(1e-3 / 2 / 60)  # False alarms: one in 1,000, over at most 60 statistics.


@pytest.mark.parametrize(("case", "x64"), [(BINNED, False), (LISTED, True)])
def test_sweeps_preserve_the_joint_distribution(case, x64):
    with jax.enable_x64(x64):
        model = model_of(case)
        drift, start, end, info = worst_drift(case, model)
        assert drift < LIMIT
        assert end.position.dtype == (np.float64 if x64 else np.float32)
        assert 0.2 < info.num_moved.sum() / info.num_occupied.sum() < 0.7
        assert 0.15 < info.eta_accepted.mean() < 0.7
        assert info.weights_accepted.mean() > 0.5
        for name in ("position", "weight", "cell_mass", "balance", "standard_eta"):
            old, new = (np.asarray(getattr(state, name))[:, 0] for state in (start, end))
            assert np.corrcoef(old, new)[0, 1] < 0.9, name
        assert (np.mean(start.shift != end.shift) > 0.5) == (case.shift_draw == "exact")


def test_a_wrong_alpha_is_caught():
    with jax.enable_x64(True):
        wrong = eqx.tree_at(lambda m: m.alpha, model_of(LISTED), replace_fn=lambda x: 1.3 * x)
        assert worst_drift(LISTED, wrong)[0] > LIMIT


def test_dropping_the_metropolis_correction_is_caught():
    assert worst_drift(BINNED, model_of(BINNED), uncorrected=True)[0] > LIMIT


def test_relabelling_reaches_the_truncated_law_of_the_labels():
    def step(counts, key):
        return jnp.append(counts, 0)[conditionals.draw_labels(key, counts, jnp.asarray(2.0))], None

    def chain(key):
        return jax.lax.scan(step, jnp.array([0, 0, 2, 5]), jr.split(key, 60))[0]

    found, seen = np.unique(
        jax.jit(jax.vmap(chain))(jr.split(KEY, 5000)), axis=0, return_counts=True
    )
    law = special.beta(1 + found, 2 + 7 - found.cumsum(1))[:, :-1].prod(1)
    assert len(found) == 12
    assert stats.chisquare(seen, 5000 * law / law.sum()).pvalue > 1e-4


@pytest.mark.parametrize("total", [50, 1e9])
def test_the_evidence_of_each_shift_survives_float32(total):
    rng, depth, size = np.random.default_rng(0), 6, 50
    centre, strength = rng.uniform(1, 2, size), 20.0 ** np.arange(1, depth + 1)
    counts = rng.poisson(total * centre / centre.sum() * rng.uniform(0.999, 1.001, size))
    exact = np.zeros(2**depth - size + 1)
    for shift, level in np.ndindex(len(exact), depth):
        padded = np.pad([centre, counts], ((0, 0), (shift, len(exact) - 1 - shift)))
        mass, n = padded.reshape(2, 2**level, 2, -1).sum(-1)
        real = mass.all(1)
        prior = 2 * strength[level] * mass[real] / mass[real].sum(1, keepdims=True)
        exact[shift] += (special.betaln(*(prior + n[real]).T) - special.betaln(*prior.T)).sum()
    found = jax.jit(background.shift_evidence)(*map(jnp.asarray, (centre, counts, strength)))
    np.testing.assert_allclose(found - found[0], exact - exact[0], atol=0.01)


def test_the_background_in_any_bins_matches_quadrature():
    state = published.State(*(x[:1] for x in simulate(BINNED)[0]))
    model, edges = model_of(BINNED), np.array([9, 10.01, 11, 13, 13.1, 18.5, 20, 20])
    eta = model.response_at(jnp.asarray(state.standard_eta[0])).eta
    share = jnp.asarray(state.balance[0, 1] * state.cell_mass[0])
    found = jax.jit(published.background_in_bins)(model, eta, share, jnp.asarray(edges))
    exact = np.diff(shares_below(state, edges.clip(LOW), nodes=2000)[1][0])
    np.testing.assert_allclose(found, exact, rtol=1e-3)


def strong_line():
    """The paper's settings, and a line with 1e8 counts in its top channel."""
    edges = np.linspace(0, 100, 251)
    mean = 3.3e8 * np.diff(stats.norm.cdf(edges, 40.1, 0.5)) + 1e5
    counts = np.random.default_rng(0).poisson(mean)
    response = Response(jnp.log(jnp.full(3, 0.501)), jnp.array([0.0, 100.0]), jnp.asarray(3.0))
    model = published.build_model(response, edges=edges, counts=counts, eta_scale=[0.1] * 3)
    return model, counts.sum()


@pytest.mark.slow
def test_a_line_of_huge_counts_is_measured_in_float32():
    model, total = strong_line()
    state = jax.jit(published.init)(KEY, model, jnp.array([40.1]), jnp.array([3.3e8 / total]))
    _, draws = jax.jit(published.run, static_argnums=3)(KEY, state, model, 300, 2)
    position, share, cells, eta, shift = (np.asarray(x[150:], float) for x in draws)
    np.testing.assert_allclose(share.sum(1) + cells.sum(1), 1, rtol=1e-5)
    share *= total * (abs(position - 40.1) < 1)
    assert share.sum(1).mean() == pytest.approx(3.3e8, abs=4 * 3.3e8**0.5)
    centroid = (share * position).sum(1) / share.sum(1)
    assert centroid.mean() == pytest.approx(40.1, abs=1.5e-4)
    assert 0.5 < centroid.std() / (0.5 / 3.3e8**0.5) < 2
    assert sigma_at(eta, np.array([LOW + 0.401 * (HIGH - LOW)])).mean() == pytest.approx(
        0.5, rel=3e-4
    )
    assert len(np.unique(eta[:, 1])) > 30
    assert len(np.unique(shift)) > 50


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"counts": [1, -1]}, "whole and not negative"),
        ({"counts": [1, np.nan]}, "whole and not negative"),
        ({"counts": [2**30, 2**30]}, "split it"),
        ({"edges": [10, 21, 20]}, "must increase"),
        ({"edges": [10, 15, 19]}, "response spans"),
        ({"edges": [10, 20, 20]}, "must be empty"),
        ({"events": [12.0]}, "either"),
        ({"edges": None, "counts": None, "events": [21.0]}, "in the region"),
        ({"centre": np.ones(3)}, "896 positive"),
        ({"shift_draw": "random"}, "use one of"),
    ],
)
def test_bad_input_is_refused(change, message):
    response = Response(jnp.zeros(3), jnp.array([LOW, HIGH]), jnp.asarray(REACH))
    with pytest.raises(ValueError, match=message):
        published.build_model(response, **{"edges": [10, 15, 20], "counts": [1, 2], **change})
