"""The collapsed sweep: joint-distribution tests, and the published sampler's posterior."""

from functools import cache

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest
from scipy import stats

from jaxrecon.sampling.diagnostics import effective_sample_size
from jaxrecon.spectrum import collapsed, published
from jaxrecon.spectrum.collapsed.births import birth_tables
from jaxrecon.spectrum.collapsed.sweep import MOVES
from jaxrecon.spectrum.response import Response

NUM_CHAINS, NUM_SLOTS, NUM_CELLS, GRID, REACH = 12_000, 16, 8, 128, 7.0
BATCH = 1000  # One size, for one compilation.
EDGES = np.append(0, np.cumsum(np.repeat([0.6, 0.9], 32)))
LENGTH = EDGES[-1]
WIDTHS = collapsed.Widths(*np.array([[0.6, 0.3, 0.1], [0, 0.4, -0.4], [0.05, 0.2, 0.2]]))
NAMES = [move.make.__name__ for move in MOVES]


def small_window():
    places = (np.arange(GRID) + 0.5) * LENGTH / GRID
    blur = np.diff(stats.norm.cdf(EDGES, np.linspace(3, 45, NUM_CELLS)[:, None], 4))
    return collapsed.Window(
        edges=EDGES,
        counts=np.zeros(64),
        weight=np.ones(64),
        response=Response(
            np.array([-0.1, 0, 0.1, -2, -2.5]),
            EDGES[[0, -1]],
            np.array(REACH),
            np.array([1.5, 0.8]),
        ),
        eta_precision=np.diag(np.array([0.1, 0.1, 0.1, 0.6, 0.6]) ** -2),
        eta_step=np.diag([0.06, 0.06, 0.06, 0.4, 0.4]),
        eta_drag=np.array([[0, 0, 0, 1, 0.7], [0, 0, 0, 1, -1]]),
        atom_prior=collapsed.AtomPrior(np.array(1.5), np.array(80.0), 2 + places / 16, WIDTHS),
        background=collapsed.Background(
            centre=np.linspace(50, 20, NUM_CELLS),
            concentration=np.repeat([2.0, 6, 15], [1, 2, 4]),
            nu=np.array(4.0),
            blur=blur / blur.sum(1, keepdims=True),
            proposal_scale=np.diag([0.06, 0.1, *[0.15] * 6]) + 0.02 * np.tri(NUM_CELLS, k=-1),
            bin_precision=np.full(64, 0.1),
            coupling=np.outer(np.full(64, 0.04), np.cos(np.arange(NUM_CELLS)))
            * np.linspace(1, 2, 64)[:, None],
        ),
        bin_at=np.searchsorted(EDGES, places) - 1,
        birth_cells=birth_tables(1 + places)[0],
        birth_share=birth_tables(1 + places)[1],
        birth_widths=WIDTHS._replace(share=np.array([0.4, 0.4, 0.2])),
        repeats=np.zeros(len(MOVES), int),
    )


def expected_counts(atoms, alive, eta, cells):
    """Written with SciPy's distributions, independently of the package."""
    chain, slot = np.nonzero(alive)
    area, position, broadening = atoms[chain, :, slot].T[..., None]
    t = 2 * position / LENGTH - 1
    lagrange = np.hstack([t * (t - 1) / 2, 1 - t**2, t * (t + 1) / 2])
    sigma = np.sqrt((lagrange * np.exp(2 * eta[chain, :3])).sum(1, keepdims=True))
    offset = np.clip(EDGES - position, -REACH, REACH) / (sigma * np.exp(broadening))
    low, high = np.exp(eta[chain, 3:]).T[..., None]
    below = stats.norm.cdf(offset) + low * stats.exponnorm.sf(-offset, 1.5)
    shape = np.diff(below + high * stats.exponnorm.cdf(offset, 0.8)).clip(0)
    expected = cells @ small_window().background.blur
    np.add.at(expected, chain, area * shape / shape.sum(1, keepdims=True))
    return expected


@cache
def exact_draws():
    """Each chain's parameters from the prior, and its own counts given them."""
    rng, window = np.random.default_rng(0), small_window()
    prior, tree, shape = window.atom_prior, window.background, (NUM_CHAINS, 40)
    area = np.exp(rng.uniform(np.log(2), np.log(2000), shape))
    position, kind = rng.uniform(0, LENGTH, shape), rng.choice(3, shape, p=WIDTHS.share)
    alive = np.arange(40) < rng.poisson(prior.alpha * np.log(1000), (NUM_CHAINS, 1))
    alive &= rng.random(shape) < np.exp(-area / prior.theta)
    alive &= area > prior.floor[(position / LENGTH * GRID).astype(int)]
    atoms = np.stack([area, position, rng.normal(WIDTHS.mean[kind], WIDTHS.sd[kind])], 1)
    order = np.argsort(~alive, kind="stable")[:, :NUM_SLOTS]
    atoms, alive = np.take_along_axis(atoms, order[:, None], 2), np.take_along_axis(alive, order, 1)
    eta = rng.multivariate_normal(
        window.response.eta, np.linalg.inv(window.eta_precision), NUM_CHAINS
    )

    cells = rng.gamma(tree.nu, prior.theta, (NUM_CHAINS, 1))
    offsets = [np.log(cells / tree.centre.sum())]
    for size in (1, 2, 4):
        left, right = tree.centre.reshape(size, 2, -1).sum(2).T
        weight = 2 * tree.concentration[size - 1 : 2 * size - 1] / (left + right)
        share = rng.beta(weight * left, weight * right, cells.shape)
        offsets.append(np.log(share / (1 - share) * right / left))
        cells = (cells[..., None] * np.stack([share, 1 - share], -1)).reshape(NUM_CHAINS, -1)
    counts = rng.poisson(expected_counts(atoms, alive, eta, cells)).astype(float)
    start = (atoms, alive.sum(1), eta, np.hstack(offsets))
    return start, counts, figures(atoms, alive, eta, cells, counts)


def figures(atoms, alive, eta, cells, counts):
    area, position, broadening = atoms.transpose(1, 0, 2)
    gaps = np.diff(np.sort(np.where(alive, position, np.nan)))
    per_atom = [1, np.log(area), area < 10, position, abs(position - 24), broadening, broadening**2]
    per_atom += [abs(broadening) < 0.05, broadening * (eta[:, 1:2] > 0)]
    expected = expected_counts(atoms, alive, eta, cells)
    logs = np.log(cells / cells.sum(1, keepdims=True))
    return np.array(
        [
            *(np.where(alive, value, 0).sum(1) for value in per_atom),
            *((gaps < gap).sum(1) for gap in (0.5, 1.5, 3.5)),
            *eta.T,
            *((eta - small_window().response.eta) ** 2).T,
            np.log(cells.sum(1)),
            *logs.T[::3],
            logs.var(1),
            (stats.poisson.logpmf(counts, expected) - stats.poisson.logpmf(counts, counts)).sum(1),
        ]
    )


@jax.jit
def advance(keys, start, counts, window):
    def one_chain(key, start, counts):
        own = window._replace(counts=counts)
        return collapsed.run(key, collapsed.init(*start, own), own, 1, 4)

    return jax.vmap(one_chain)(keys, start, counts)


def drift(moves, window):
    """The largest z-score of a figure's change, and the share of chains that moved."""
    start, counts, before = exact_draws()
    repeats = np.array([5 * (name in moves) for name in NAMES])
    repeats[NAMES.index("broad_or_doublet")] *= 3  # It applies to few atoms.
    keys = jr.split(jr.key(1, impl="philox4x32"), NUM_CHAINS)
    batches = [
        advance(
            keys[rows],
            [part[rows] for part in start],
            counts[rows],
            window._replace(repeats=repeats),
        )
        for rows in np.arange(NUM_CHAINS).reshape(-1, BATCH)
    ]
    state, draws = jax.tree.map(lambda *parts: np.concatenate(parts), *batches)
    alive = np.arange(NUM_SLOTS) < state.num_atoms[:, None]
    atoms, eta, cells = (part.astype(float) for part in (state.atoms, state.eta, draws.cells[:, 0]))
    assert np.allclose(
        state.peaks + state.background, expected_counts(atoms, alive, eta, cells), 1e-3, 2e-3
    )
    change = figures(atoms, alive, eta, cells, counts) - before
    error = (change.std(1) + 1e-3 * before.std(1)) / NUM_CHAINS**0.5  # The latter is for rounding.
    return abs(change.mean(1) / error).max(), (abs(change).max(0) > 0.01).mean()


@pytest.mark.parametrize("moves", [*([name] for name in NAMES), NAMES], ids=[*NAMES, "sweep"])
def test_moves_preserve_the_joint_distribution(moves):
    z_score, moved = drift(moves, small_window())
    assert moved > 0.4
    assert z_score < 4.4  # 250 figures in all: a false alarm in 400 runs.


@pytest.mark.slow
def test_a_single_sweep_is_a_run_of_one_and_counts_its_accepted_moves():
    start, counts, _ = exact_draws()
    window = small_window()._replace(
        counts=counts[0], repeats=np.array([40, 0, 0, 0, 2, 3, 0, 0, 0])
    )

    @jax.jit
    def both(key, window):
        state = collapsed.init(*(jnp.asarray(part[0]) for part in start), window)
        return collapsed.sweep(key, state, window), collapsed.run(key, state, window, 1)[0]

    (state, accepted), same = both(jr.key(0), window)
    np.testing.assert_allclose(state.atoms, same.atoms, rtol=1e-3, atol=1e-3)
    assert (accepted[window.repeats == 0] == 0).all()
    assert 0 < accepted[0] < 40
    assert (accepted[0] + state.num_atoms - start[1][0]) % 2 == 0  # Births less deaths.


def planted(window, move):
    prior, tree = window.atom_prior, window.background
    if move in ("birth_or_death", "split_or_merge", "broad_or_doublet"):
        return window._replace(atom_prior=prior._replace(alpha=1.25 * prior.alpha))
    if move == "step_tree":
        return window._replace(background=tree._replace(concentration=1.25 * tree.concentration))
    if move in ("step_eta", "trade_widths"):
        return window._replace(eta_precision=1.4 * window.eta_precision)
    return window._replace(weight=0.8 * window.weight)


@pytest.mark.parametrize("move", NAMES)
def test_a_planted_error_is_caught(move):
    assert drift([move], planted(small_window(), move))[0] > 4.4


@pytest.mark.parametrize(("alpha", "should_match"), [(1.0, True), (2.0, False)])
@pytest.mark.slow
def test_both_samplers_give_one_posterior_for_one_model(alpha, should_match):
    """A clear line, a doublet and a doubtful line, under a tree shifted by one cell."""
    response, counts, model, theirs = published_posterior()
    centre = np.pad(np.full(6, counts.sum() / 6), 1)
    blur = np.zeros((NUM_CELLS, 64))
    blur[1:-1] = [
        published.background_in_bins(model, response.eta, cell, jnp.asarray(EDGES))
        for cell in jnp.eye(6)
    ]
    gaussian = collapsed.Widths(np.array([1.0, 0, 0]), np.zeros(3), np.full(3, 1e-3))
    window = small_window()
    window = window._replace(
        # No tails, as in the paper; without its own moves, eta stays as it starts.
        response=window.response._replace(eta=np.array([0, 0, 0, -30.0, -30])),
        atom_prior=collapsed.AtomPrior(
            np.array(alpha), np.array(1e4), np.full(GRID, 0.1), gaussian
        ),
        background=collapsed.Background(
            centre,
            np.repeat(6.0 ** np.arange(1, 4), [1, 2, 4]),
            np.array(1.0),
            blur,
            np.diag([0.06, 0.1, 0.1, 0.1, 0, 0.1, 0.1, 0]),
            window.background.bin_precision,
            window.background.coupling,
        ),
        birth_widths=gaussian,
        repeats=np.array([200, 40, 0, 5, 10, 30, 1, 0, 0]),
    )
    size = BATCH
    start = np.ones((size, 3, NUM_SLOTS)), np.zeros(size, int)
    start += np.tile(window.response.eta, (size, 1)), np.zeros((size, NUM_CELLS))
    for turn in range(3):
        keys = jr.split(jr.key(turn, impl="philox4x32"), size)
        state, draws = advance(keys, list(start), np.tile(counts, (size, 1)), window)
        start = state[:4]
    area, position, cells = (np.asarray(part) for part in (draws.area, draws.position, draws.cells))
    total = (area.sum(-1) + cells.sum(-1))[..., None]
    ours = shares(position, area / total, cells[..., 1:-1] / total)[:, 0]

    error = np.sqrt(ours.var(0) / size + theirs.var((0, 1)) / effective_sample_size(theirs))
    assert (error < 0.08 * ours.std(0)).all()
    assert (abs(ours.mean(0) - theirs.mean((0, 1))) < 4 * error).all() == should_match


def shares(position, peak_share, cell_share):
    near = [(peak_share * (abs(position - place) < 2.5)).sum(-1) for place in (10, 25, 38)]
    figures = [
        *near,
        near[2] > 0.01,
        near[0] ** 2,
        peak_share.sum(-1),
        *np.moveaxis(cell_share, -1, 0),
    ]
    return np.stack(figures, -1).astype(float)


@cache
def published_posterior():
    lines = np.diff(stats.norm.cdf(EDGES, np.array([[10], [24], [26], [38]])))
    counts = np.random.default_rng(0).poisson(5 * np.diff(EDGES) + [90, 40, 30, 12] @ lines)
    response = Response(*jax.device_put((np.zeros(3), EDGES[[0, -1]], np.array(REACH))))
    model = published.build_model(
        response,
        edges=EDGES,
        counts=counts,
        num_atoms=20,
        depth=3,
        num_shifts=2,
        shift_draw="fixed",
    )

    @eqx.filter_jit
    def run(keys, model):
        return jax.vmap(lambda key: published.run(key, published.init(key, model), model, 600, 4))(
            keys
        )

    draws = jax.device_get(run(jr.split(jr.key(0, impl="philox4x32"), 16), model)[1])
    assert (draws.shift == 1).all()
    return response, counts.astype(float), model, shares(*draws[:3])[:, 100:]
