"""One chain's sweeps. `vmap` them over chains and windows."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, Int, PRNGKeyArray, ScalarLike

from jaxrecon.spectrum.collapsed.background import blurred, cell_counts, step_tree
from jaxrecon.spectrum.collapsed.births import birth_or_death
from jaxrecon.spectrum.collapsed.model import State, Window
from jaxrecon.spectrum.collapsed.one_kernel import as_one_kernel
from jaxrecon.spectrum.collapsed.patches import Noise
from jaxrecon.spectrum.collapsed.resolution import peak_counts, step_eta, trade_widths
from jaxrecon.spectrum.collapsed.scoring import step_atom, step_pair
from jaxrecon.spectrum.collapsed.splits import split_or_merge

Move = Callable[[Noise, State, Window], tuple[State, Array]]

MOVES: dict[Move, int] = {
    birth_or_death: 16,
    split_or_merge: 3,
    step_pair: 3,
    step_atom: 8,
    step_tree: 1,
    step_eta: 1,
    trade_widths: 1,
}
_NUM_UNIFORMS, _NUM_NORMALS = 6, 5


class Draws(NamedTuple):
    area: Float[Array, "*draw slot"]  # Counts inside the window; 0 in an empty slot.
    position: Float[Array, "*draw slot"]
    sigma: Float[Array, "*draw slot"]
    eta: Float[Array, "*draw eta"]
    cells: Float[Array, "*draw cell"]


def init(
    atoms: Float[Array, "3 slot"],
    num_atoms: Int[Array, ""],
    eta: Float[Array, " eta"],
    tree: Float[Array, " cell"],
    window: Window,
) -> State:
    background = blurred(cell_counts(tree, window.background), window.background)
    state = State(atoms, num_atoms, eta, tree, jnp.zeros_like(background), background)
    return state._replace(peaks=peak_counts(state, window))


def sweep(
    key: PRNGKeyArray, state: State, window: Window, moves: dict[Move, int] = MOVES
) -> tuple[State, Float[Array, " move"]]:
    """Make each move so many times, and report how often it was accepted."""
    shapes = [
        (count, _NUM_UNIFORMS + (len(state.tree) if move is step_tree else _NUM_NORMALS))
        for move, count in moves.items()
    ]
    sizes = [count * width for count, width in shapes]
    uniform = jr.uniform(key, (sum(sizes),), minval=2.0**-24)
    normal = jax.scipy.special.erfinv(2 * uniform - 1) * 2**0.5
    acceptance, start = [], 0
    for move, shape, size in zip(moves, shapes, sizes, strict=True):
        block, start = slice(start, start + size), start + size
        noise = Noise(
            uniform[block].reshape(shape)[:, :_NUM_UNIFORMS],
            normal[block].reshape(shape)[:, _NUM_UNIFORMS:],
        )
        state, accepted = jax.lax.scan(
            lambda state, noise, move=move: move(noise, state, window), state, noise
        )
        acceptance.append(accepted.mean())
    return state, jnp.stack(acceptance)


def run(
    key: PRNGKeyArray, state: State, window: Window, num_draws: int, thin: ScalarLike = 1
) -> tuple[State, Draws]:
    """Keep every `thin`-th sweep. It may be traced, so that a longer run compiles nothing."""
    return as_one_kernel(_run, jr.split(key, num_draws), state, window, jnp.asarray(thin))


def _run(keys: PRNGKeyArray, state: State, window: Window, thin: Array) -> tuple[State, Draws]:
    def draw(state: State, key: PRNGKeyArray) -> tuple[State, Draws]:
        state = jax.lax.fori_loop(
            0, thin, lambda turn, state: sweep(jr.fold_in(key, turn), state, window)[0], state
        )
        area, position, broadening = state.atoms
        sigma = state.response(window).sigma(position) * jnp.exp(broadening)
        cells = cell_counts(state.tree, window.background)
        return state, Draws(jnp.where(state.alive, area, 0), position, sigma, state.eta, cells)

    return jax.lax.scan(draw, state, keys)
