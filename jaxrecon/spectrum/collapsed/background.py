"""Steps of the whole Pólya tree: alone, and in trade with an atom."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxrecon.spectrum.collapsed.model import (
    POSITION,
    Background,
    State,
    Window,
    bin_sum,
    log_likelihood_gain,
)
from jaxrecon.spectrum.collapsed.patches import (
    LINE_BINS,
    Noise,
    Patch,
    cut,
    line_shapes,
    paste,
    with_atom,
)
from jaxrecon.spectrum.tree import child_sums


@jax.jit
def with_tree(state: State, tree: Float[Array, " cell"], prior: Background) -> State:
    """A cell gains the logit of each split that has it on the left, less each split's norm."""
    steps = jnp.concatenate([tree, -jnp.pad(_log_norms(tree, prior), (1, 0))])
    cells = prior.centre * jnp.exp(_product(steps, _paths(len(tree))))
    background = _product(cells, prior.blur) + 1e-12  # Padding gets none, and is divided by.
    return state._replace(tree=tree, cells=cells, background=background)


def step_tree(noise: Noise, state: State, window: Window) -> State:
    """A Langevin step that is always accepted if `proposal_scale` fits a Gaussian posterior."""
    prior, stride = window.background, noise.stride()
    spread = jnp.sqrt(stride * (2 - stride))
    jump = stride * _whitened_gradient(state, window) + spread * noise.normal
    moved = with_tree(state, state.tree + _product(jump, prior.scale_transposed), prior)
    way_back = (jump + stride * _whitened_gradient(moved, window)) / spread
    log_ratio = _log_gain(state, moved, window) + 0.5 * bin_sum(noise.normal**2 - way_back**2)
    accepted = noise.accepts(log_ratio)
    return _chosen(accepted, moved, state)


def trade_with_tree(noise: Noise, state: State, window: Window) -> State:
    """Change an atom's area, and the tree so as to make up for it.

    Where the background could pass for a line, steps of either alone are tiny.
    """
    prior, slot = window.background, noise.turn % state.num_atoms
    atom = state.atoms[:, slot]
    patch = Patch.around(atom[POSITION], state, window, LINE_BINS)
    shape = line_shapes(atom, patch.edges, state, window)
    alone = bin_sum(shape**2 * cut(prior.bin_precision, patch.start, LINE_BINS))
    pull = _product(shape, cut(prior.coupling, patch.start, LINE_BINS))
    shared = bin_sum(pull**2)

    def attempt() -> State:
        growth = 1.2 * noise.normal[0] / jnp.sqrt(jnp.maximum(alone - shared, 0.003 * alone))
        tree = state.tree - growth * _product(pull, prior.scale_transposed)
        area, position, broadening = atom
        moved = with_atom(state, slot, jnp.stack([area + growth, position, broadening]))
        peaks = paste(state.peaks, jnp.maximum(patch.peaks + growth * shape, 0), patch.start)
        moved = with_tree(moved._replace(peaks=peaks), tree, prior)
        accepted = noise.accepts(
            _log_gain(state, moved, window)
            + (window.log_mass(area + growth, position) - window.log_mass(area, position))
        )
        return _chosen(accepted, moved, state)

    return jax.lax.cond(shared > 0.4 * alone, attempt, lambda: state)


def _chosen(accepted: Array, moved: State, state: State) -> State:
    return jax.tree.map(
        lambda new, old: old if new is old else jnp.where(accepted, new, old), moved, state
    )


def _log_gain(state: State, moved: State, window: Window) -> Float[Array, ""]:
    """Of the likelihood and the tree's prior."""
    prior, step = window.background, moved.tree - state.tree
    change = (moved.background - state.background) + (moved.peaks - state.peaks)
    norms = _log_norms(moved.tree, prior) - _log_norms(state.tree, prior)
    splits = 2 * prior.concentration * (prior.left * step[1:] - norms)
    return (
        log_likelihood_gain(window.counts, window.weight, state.background + state.peaks, change)
        + bin_sum(jnp.pad(splits, (1, 0)) - (moved.cells - state.cells) / window.atom_prior.theta)
        + prior.nu * step[0]
    )


def _log_norms(tree: Array, prior: Background) -> Float[Array, " split"]:
    """What keeps each split's shares summing to one."""
    return jnp.log1p(prior.left * jnp.expm1(tree[1:]))


@jax.jit
def _whitened_gradient(state: State, window: Window) -> Float[Array, " cell"]:
    """Of the log posterior."""
    prior, size = window.background, len(state.tree)
    residual = window.weight * (window.counts / (state.background + state.peaks) - 1)
    by_cell = _product(residual, prior.blur_transposed) - 1 / window.atom_prior.theta
    on_left, under = _product(state.cells * by_cell, _paths(size).T).reshape(2, size)
    growth = prior.left * jnp.expm1(state.tree[1:])
    shift = (1 - prior.left) * growth / (1 + growth)  # Of the left child's share.
    by_split = -(prior.left + shift) * under[1:] - 2 * prior.concentration * shift
    return _product(on_left + jnp.concatenate([prior.nu[None], by_split]), prior.proposal_scale)


def _paths(num_cells: int) -> np.ndarray:
    """The cells on the left of each split, then those under it. The total counts as the first."""
    below = child_sums(np.eye(num_cells, dtype=np.float32))
    ones = np.ones((1, num_cells), np.float32)
    return np.vstack([ones, below[:, 0], ones, below.sum(1)])


def _product(vector: Array, matrix: Array | np.ndarray) -> Array:
    """In one kernel, a CPU's own product is not vectorised. A GPU's default has three digits."""
    matrix = jnp.asarray(matrix, vector.dtype)

    def row_by_row() -> Array:
        total = jnp.zeros_like(matrix[0])
        return jax.lax.fori_loop(
            0, len(vector), lambda n, total: total + vector[n] * matrix[n], total, unroll=4
        )

    return jax.lax.platform_dependent(
        cpu=row_by_row, default=lambda: jnp.matmul(vector, matrix, precision="highest")
    )
