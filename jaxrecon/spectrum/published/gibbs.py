"""The blocked Gibbs sweep of Eq. 8, for one chain."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrecon.sampling.variates import log_beta
from jaxrecon.sampling.xla import fence
from jaxrecon.spectrum.published import background, conditionals
from jaxrecon.spectrum.published.model import Model, State


class Info(NamedTuple):
    """What one sweep did."""

    num_occupied: Int[Array, ""]  # Near N, the truncation binds.
    num_moved: Int[Array, ""]  # Occupied atoms whose step was accepted.
    weights_accepted: Bool[Array, ""]  # Always, unless the centre depends on the peaks.
    eta_accepted: Bool[Array, ""]


class Draws(NamedTuple):
    """The kept sweeps of one chain."""

    position: Float[Array, "draw atom"]  # Z
    peak_share: Float[Array, "draw atom"]  # w p
    cell_share: Float[Array, "draw cell"]  # (1 - w) q
    eta: Float[Array, "draw eta"]
    shift: Int[Array, " draw"]  # d


def init(key: PRNGKeyArray, model: Model, positions: Any = None, weights: Any = None) -> State:
    """Start with the tree at its centre, d = Delta / 2 and eta at its prior mean.

    By default the atoms are spread at random and share half of the counts equally. Otherwise the
    first sit at `positions`, with `weights` as their fractions of all counts (the same half if
    None), and the rest share a ten-thousandth. A weight of zero marks padding.
    """
    size, span = model.num_atoms, model.response.span
    position = jr.uniform(key, (size,), minval=span[0], maxval=span[1])
    share = jnp.full_like(position, 0.5 / size)
    if positions is None and weights is not None:
        raise ValueError("Starting weights need their positions.")
    if positions is not None and (given := len(positions)):
        if given > size:
            raise ValueError(f"{given} starting peaks do not fit in num_atoms = {size}.")
        weights = jnp.full(given, 0.5 / given) if weights is None else jnp.asarray(weights)
        placed = jnp.clip(jnp.asarray(positions), span[0], span[1])
        position = position.at[:given].set(jnp.where(weights > 0, placed, position[:given]))
        share = jnp.maximum(jnp.zeros_like(share).at[:given].set(weights), 1e-4 / size)
    weight, peaks = share / share.sum(), jnp.minimum(share.sum(), 1 - 1e-4)
    centre = model.centre_at(position, weight)
    return State(
        position,
        weight,
        centre / centre.sum(),
        jnp.stack([peaks, 1 - peaks]),
        jnp.int32(model.num_shifts // 2),
        jnp.zeros_like(model.response.eta),
    )


def _correct(
    key: PRNGKeyArray, model: Model, counts: Array, shift: Array, positions: Array, weights: Array
) -> tuple[Array, Array]:
    """Test the new Z, then the new p, on the tree's evidence. Arrays are (new Z, new p, atom).

    Both proposals are reversible for the model whose centre ignores the peaks, so only this factor
    is left. q is integrated out: at a_m = 6^m its fine levels would pin the peaks in place.
    """

    def evidence(position: Array, weight: Array) -> Array:
        centre = model.centre_at(position, weight)
        splits = background.splits(centre, counts, shift, model.concentration)
        return background.split_evidence(*splits)

    flat = positions.reshape(4, -1), weights.reshape(4, -1)
    scores = jax.vmap(evidence)(*flat).reshape(2, 2, -1)
    thresholds = -jr.exponential(key, (2,))
    moved = thresholds[0] < (scores[1, 0] - scores[0, 0]).sum()
    kept, redrawn = jnp.where(moved, scores[1], scores[0])
    return moved, thresholds[1] < (redrawn - kept).sum()


def sweep(key: PRNGKeyArray, state: State, model: Model) -> tuple[State, Info]:
    """Draw K, Z, p, w, eta, d and q, each given the rest.

    Departures from Eq. 8: d comes before q, since it is drawn with q integrated out; the atoms are
    relabelled before p is drawn; and a centre that depends on the peaks adds Metropolis tests.
    """
    keys = iter(fence(jr.split(key, 9)))
    response = model.response_at(state.standard_eta)
    allocation: Any = model.data.allocate(
        next(keys), model.cells, response, state.position, state.peak_share, state.cell_share
    )
    atom_counts, cell_counts = allocation.atom_counts, allocation.cell_counts
    stepped, moved = conditionals.move_positions(next(keys), state, model, allocation)

    source = conditionals.draw_labels(next(keys), atom_counts, model.alpha)
    fresh = jr.uniform(next(keys), source.shape, minval=response.span[0], maxval=response.span[1])

    def relabelled(values: Array, empty: Any) -> Array:
        return jnp.where(source < model.num_atoms, values[source], empty)

    totals = model.nu + jnp.stack([atom_counts.sum(), cell_counts.sum()])
    sticks = conditionals.stick_shapes(relabelled(atom_counts, 0), model.alpha)
    logs = log_beta(next(keys), jnp.concatenate([totals[:, None], sticks], axis=1))
    balance, weight = jnp.exp(logs[:, 0]), conditionals.stick_weights(logs[:, 1:])

    redrawn = jnp.asarray(True)
    if callable(model.centre):
        positions = jnp.array([[z, relabelled(z, fresh)] for z in (state.position, stepped)])
        weights = jnp.array([[state.weight, weight]] * 2)
        passed, redrawn = _correct(next(keys), model, cell_counts, state.shift, positions, weights)
        moved &= passed
        stepped = jnp.where(passed, stepped, state.position)
    position = jnp.where(redrawn, relabelled(stepped, fresh), stepped)
    weight = jnp.where(redrawn, weight, state.weight)

    # The allocation still has the old labels.
    standard_eta, eta_accepted = conditionals.move_eta(
        next(keys), state._replace(position=stepped), model, allocation
    )

    centre, shift = model.centre_at(position, weight), state.shift
    if model.shift_draw == "exact":
        shift = background.draw_shift(next(keys), centre, cell_counts, model.concentration)
    elif model.shift_draw == "uniform":
        shift = jr.randint(next(keys), (), 0, model.num_shifts + 1, jnp.int32)
    prior, under = background.splits(centre, cell_counts, shift, model.concentration)
    cell_mass = background.cell_masses(log_beta(next(keys), prior + under), shift, len(centre))

    info = Info((atom_counts > 0).sum(), moved.sum(), redrawn, eta_accepted)
    return State(position, weight, cell_mass, balance, shift, standard_eta), info


def run(
    key: PRNGKeyArray, state: State, model: Model, num_draws: int, thin: int | Int[Array, ""] = 1
) -> tuple[State, Draws]:
    """Keep every `thin`-th of num_draws x thin sweeps. Under `jit`, only `num_draws` is static."""

    def draw(state: State, key: PRNGKeyArray) -> tuple[State, Draws]:
        state = jax.lax.fori_loop(
            0, thin, lambda turn, state: sweep(jr.fold_in(key, turn), state, model)[0], state
        )
        eta = model.response_at(state.standard_eta).eta
        return state, Draws(state.position, state.peak_share, state.cell_share, eta, state.shift)

    return jax.lax.scan(draw, state, jr.split(key, num_draws))
