"""Steps of the whole Pólya tree: alone, and in trade with an atom."""

from functools import partial

import jax
import jax.numpy as jnp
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
from jaxrecon.spectrum.tree import beta_parameters, child_sums, path_sums


def cell_counts(tree: Float[Array, " cell"], prior: Background) -> Float[Array, " cell"]:
    return prior.centre * jnp.exp(tree[0] + path_sums(_log_ratios(tree, prior)))


def blurred(cells: Float[Array, " cell"], prior: Background) -> Float[Array, " bin"]:
    return _product(cells, prior.blur) + 1e-12  # Padding gets none, and is divided by.


def step_tree(noise: Noise, state: State, window: Window) -> tuple[State, Array]:
    """A full stride is an independent draw if `proposal_scale` fits the posterior."""
    scale = window.background.proposal_scale
    stride = noise.stride()
    spread = jnp.sqrt(stride * (2 - stride))
    pull = _whitened_gradient(state, window)
    jump = stride * pull + spread * noise.normal
    tree = state.tree + _product(jump, scale.T)
    background = blurred(cell_counts(tree, window.background), window.background)
    new_pull = _whitened_gradient(state._replace(tree=tree, background=background), window)
    expected, change = state.background + state.peaks, background - state.background
    accepted = noise.accepts(
        log_likelihood_gain(window.counts, window.weight, expected, change)
        + (_log_prior(tree, window) - _log_prior(state.tree, window))
        + 0.5 * (noise.normal**2 - ((jump + stride * new_pull) / spread) ** 2).sum()
    )
    return state._replace(
        tree=jnp.where(accepted, tree, state.tree),
        background=jnp.where(accepted, background, state.background),
    ), accepted


def trade_with_tree(noise: Noise, state: State, window: Window) -> tuple[State, Array]:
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

    def attempt() -> tuple[State, Array]:
        growth = 1.2 * noise.normal[0] / jnp.sqrt(jnp.maximum(alone - shared, 0.003 * alone))
        tree = state.tree - growth * _product(pull, prior.proposal_scale.T)
        background = blurred(cell_counts(tree, prior), prior)
        peaks = paste(state.peaks, jnp.maximum(patch.peaks + growth * shape, 0), patch.start)
        change = (background - state.background) + (peaks - state.peaks)
        area, position, broadening = atom
        accepted = noise.accepts(
            log_likelihood_gain(
                window.counts, window.weight, state.background + state.peaks, change
            )
            + (_log_prior(tree, window) - _log_prior(state.tree, window))
            + (window.log_mass(area + growth, position) - window.log_mass(area, position))
        )
        moved = with_atom(state, slot, jnp.stack([area + growth, position, broadening]))
        moved = moved._replace(tree=tree, peaks=peaks, background=background)
        return jax.tree.map(partial(jnp.where, accepted), moved, state), accepted

    return jax.lax.cond(shared > 0.4 * alone, attempt, lambda: (state, jnp.asarray(False)))


def _log_prior(tree: Array, window: Window) -> Float[Array, ""]:
    prior = window.background
    splits = beta_parameters(prior.centre, prior.concentration) * _log_ratios(tree, prior)
    total = prior.centre.sum() * jnp.expm1(tree[0])
    return splits.sum(1).sum() + prior.nu * tree[0] - total / window.atom_prior.theta


def _log_ratios(tree: Array, prior: Background) -> Float[Array, "split 2"]:
    """ln of each child's share over its share of the centre."""
    left = 0.5 * beta_parameters(prior.centre, jnp.ones_like(prior.concentration))[:, 0]
    norm = jnp.log1p(left * jnp.expm1(tree[1:]))
    return jnp.stack([tree[1:] - norm, -norm], 1)


def _whitened_gradient(state: State, window: Window) -> Float[Array, " cell"]:
    """Of the log posterior."""
    prior, theta, tree = window.background, window.atom_prior.theta, state.tree
    beta, log_ratios = beta_parameters(prior.centre, prior.concentration), _log_ratios(tree, prior)
    cells = cell_counts(tree, prior)
    residual = window.weight * (window.counts / (state.background + state.peaks) - 1)
    by_cell = cells * (_product(residual, prior.blur.T) - 1 / theta)
    by_child = child_sums(by_cell) + beta
    share = beta / (2 * prior.concentration[:, None]) * jnp.exp(log_ratios)
    by_split = by_child[:, 0] * share[:, 1] - by_child[:, 1] * share[:, 0]
    gradient = jnp.concatenate([(by_cell.sum() + prior.nu)[None], by_split])
    return _product(gradient, prior.proposal_scale)


def _product(vector: Array, matrix: Array) -> Array:
    """In one kernel, a CPU's own product is not vectorised. A GPU's default has three digits."""

    def row_by_row() -> Array:
        total = jnp.zeros_like(matrix[0])
        return jax.lax.fori_loop(
            0, len(vector), lambda n, total: total + vector[n] * matrix[n], total, unroll=4
        )

    return jax.lax.platform_dependent(
        cpu=row_by_row, default=lambda: jnp.matmul(vector, matrix, precision="highest")
    )
