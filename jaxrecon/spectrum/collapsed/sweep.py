"""One chain's sweeps. `vmap` them over chains and windows."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, ScalarLike

from jaxrecon.spectrum.collapsed.background import blurred, cell_counts, step_tree, trade_with_tree
from jaxrecon.spectrum.collapsed.births import birth_or_death
from jaxrecon.spectrum.collapsed.model import State, Window
from jaxrecon.spectrum.collapsed.one_kernel import as_one_kernel
from jaxrecon.spectrum.collapsed.patches import Noise
from jaxrecon.spectrum.collapsed.resolution import peak_counts, step_eta, trade_widths
from jaxrecon.spectrum.collapsed.scoring import step_atom, step_pair
from jaxrecon.spectrum.collapsed.splits import broad_or_doublet, split_or_merge

MOVES = (
    birth_or_death,
    split_or_merge,
    broad_or_doublet,
    step_pair,
    step_atom,
    step_tree,
    trade_with_tree,
    step_eta,
    trade_widths,
)
_NUM_UNIFORMS, _NUM_NORMALS = 7, 6
_BLOCK = 8  # Repeats whose random numbers are drawn together.


def usual_repeats(num_lines: int, loose_tree: bool) -> np.ndarray:
    """`Window.repeats` for a window with about so many lines."""
    return np.array([8 + num_lines, 1 + num_lines // 2, num_lines, 1, 1, 1, loose_tree, 1, 1])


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


def sweep(key: PRNGKeyArray, state: State, window: Window) -> tuple[State, Int[Array, " move"]]:
    """Make each move as often as the window says, and count those accepted."""
    accepted = []
    for index, move in enumerate(MOVES):
        shape = (1, len(state.tree)) if move is step_tree else (_BLOCK, _NUM_NORMALS)
        times = window.repeats[index] * (
            state.num_atoms if move in (step_pair, step_atom, trade_with_tree) else 1
        )
        state, count = _repeat(jr.fold_in(key, index), state, window, move, times, *shape)
        accepted.append(count)
    return state, jnp.stack(accepted)


def _repeat(
    key: PRNGKeyArray,
    state: State,
    window: Window,
    move: Callable,
    times: Array,
    block: int,
    num_normals: int,
) -> tuple[State, Array]:
    def run_block(number: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        size = block * (_NUM_UNIFORMS + num_normals)
        drawn = jr.uniform(jr.fold_in(key, number), (size,), minval=2.0**-24)
        uniform = drawn[: block * _NUM_UNIFORMS].reshape(block, -1)
        normal = 2**0.5 * jax.lax.erf_inv(2 * drawn[block * _NUM_UNIFORMS :] - 1).reshape(block, -1)

        def one(turn: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
            state, accepted = move(
                Noise(uniform[turn], normal[turn], number * block + turn), carry[0], window
            )
            return state, carry[1] + accepted

        return jax.lax.fori_loop(0, jnp.minimum(times - number * block, block), one, carry)

    return jax.lax.fori_loop(0, -(-times // block), run_block, (state, jnp.zeros((), int)))


def run(
    key: PRNGKeyArray, state: State, window: Window, num_draws: int, thin: ScalarLike = 1
) -> tuple[State, Draws]:
    """Keep every `thin`-th sweep. It may be traced, so that a longer run compiles nothing."""
    return as_one_kernel(_run, jr.split(key, num_draws), state, window, jnp.asarray(thin))


def _run(keys: Array, state: State, window: Window, thin: Array) -> tuple[State, Draws]:
    def draw(state: State, key: PRNGKeyArray) -> tuple[State, Draws]:
        state = jax.lax.fori_loop(
            0, thin, lambda turn, state: sweep(jr.fold_in(key, turn), state, window)[0], state
        )
        area, position, broadening = state.atoms
        sigma = state.response(window).sigma(position) * jnp.exp(broadening)
        cells = cell_counts(state.tree, window.background)
        return state, Draws(jnp.where(state.alive, area, 0), position, sigma, state.eta, cells)

    return jax.lax.scan(draw, state, keys)
