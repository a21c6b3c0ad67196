"""One chain's sweeps. `vmap` them over chains and windows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, ScalarLike

from jaxrecon.sampling.xla import fence
from jaxrecon.spectrum.collapsed.background import step_tree, trade_with_tree, with_tree
from jaxrecon.spectrum.collapsed.births import birth_or_death
from jaxrecon.spectrum.collapsed.model import State, Window
from jaxrecon.spectrum.collapsed.one_kernel import as_one_kernel
from jaxrecon.spectrum.collapsed.patches import Noise, cut
from jaxrecon.spectrum.collapsed.resolution import peak_counts, step_eta, trade_widths
from jaxrecon.spectrum.collapsed.scoring import step_atom, step_pair
from jaxrecon.spectrum.collapsed.splits import broad_or_doublet, split_or_merge


class Move(NamedTuple):
    make: Callable[[Noise, State, Window], State]
    block: int  # The most repeats in one round.
    num_uniforms: int
    num_normals: int | None  # None for one in each cell.
    for_each_atom: bool = False


MOVES = (
    Move(birth_or_death, 16, 6, 1),
    Move(split_or_merge, 4, 4, 2),
    Move(broad_or_doublet, 8, 4, 2),
    Move(step_pair, 16, 1, 6, for_each_atom=True),
    Move(step_atom, 16, 1, 3, for_each_atom=True),
    Move(step_tree, 1, 1, None),
    Move(trade_with_tree, 16, 0, 1, for_each_atom=True),
    Move(step_eta, 1, 0, 5),
    Move(trade_widths, 1, 0, 1),
)


def usual_repeats(num_lines: int, loose_tree: bool) -> np.ndarray:
    """`Window.repeats` for a window with about so many lines."""
    return np.array([8 + num_lines, 1 + num_lines // 2, num_lines, 1, 1, 1, loose_tree, 1, 1])


class Draws(NamedTuple):
    """The kept sweeps of one chain, with positions on the window's own scale."""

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
    """A chain at these values, with the counts that they predict."""
    empty, prior = jnp.zeros_like(window.counts), window.with_tables().background
    state = State(atoms, num_atoms, eta, tree, empty, empty, tree)
    return with_tree(state._replace(peaks=peak_counts(state, window)), tree, prior)


def sweep(key: PRNGKeyArray, state: State, window: Window) -> tuple[State, Int[Array, " move"]]:
    """Make each move as often as the window says, and count those accepted."""
    window = window.with_tables()

    def one_round(number: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        state, accepted = _round(jr.fold_in(key, number), number, carry[0], window)
        return state, carry[1] + accepted

    return jax.lax.fori_loop(0, _num_rounds(window), one_round, (state, jnp.zeros(len(MOVES), int)))


def run(
    key: PRNGKeyArray, state: State, window: Window, num_draws: int, thin: ScalarLike = 1
) -> tuple[State, Draws]:
    """Keep every `thin`-th sweep. It may be traced, so that a longer run compiles nothing."""
    per_sweep, draws = _num_rounds(window), jnp.arange(num_draws)
    return as_one_kernel(_run, key, state, window.with_tables(), draws, thin * per_sweep, per_sweep)


def _num_rounds(window: Window) -> Array:
    """A sweep is made of rounds that hold a block of each move.

    Their number must not depend on the state, so a move visits at most a block of atoms in each.
    """
    per_round = np.array([1 if move.for_each_atom else move.block for move in MOVES])
    return jnp.max(-(-window.repeats // per_round))


def _run(
    key: PRNGKeyArray, state: State, window: Window, draws: Array, per_draw: Array, per_sweep: Array
) -> tuple[State, Draws]:
    def draw(state: State, number: Array) -> tuple[State, Draws]:
        def one_round(turn: Array, state: State) -> State:
            round_key = jr.fold_in(key, number * per_draw + turn)
            return _round(round_key, turn % per_sweep, state, window)[0]

        state = jax.lax.fori_loop(0, per_draw, one_round, state)
        area, position, broadening = state.atoms
        sigma = state.response(window).sigma(position) * jnp.exp(broadening)
        area = jnp.where(state.alive, area, 0)
        return state, Draws(area, position, sigma, state.eta, state.cells)

    return jax.lax.scan(draw, state, draws)


def _round(key: PRNGKeyArray, number: Array, state: State, window: Window) -> tuple[State, Array]:
    noises, accepted = _noise(key, len(state.tree)), []
    for move, repeats, noise in zip(MOVES, window.repeats, noises, strict=True):
        times = repeats * state.num_atoms if move.for_each_atom else repeats
        state, count = _repeat(move, noise, number * move.block, times, state, window)
        accepted.append(count)
    return state, jnp.stack(accepted)


def _noise(key: PRNGKeyArray, num_cells: int) -> list[list[Array]]:
    """Each move's uniform, normal and exponential numbers. One draw costs far less than many."""
    shapes = [
        [(move.block, move.num_uniforms) for move in MOVES],
        [(move.block, move.num_normals or num_cells) for move in MOVES],
        [(move.block,) for move in MOVES],
    ]
    ends = np.cumsum([[math.prod(shape) for shape in kind] for kind in shapes], 1)
    sizes = -(-ends[:, -1] // 16) * 16  # Whole vectors.
    drawn = fence(jr.uniform(fence(key), (int(sizes.sum()),), minval=2.0**-24))
    uniform, normal, exponential = jnp.split(drawn, sizes.cumsum()[:-1])
    pools = uniform, *fence((2**0.5 * jax.lax.erf_inv(2 * normal - 1), -jnp.log(exponential)))
    parts = [
        list(map(jnp.reshape, jnp.split(pool, stops), kind))
        for pool, stops, kind in zip(pools, ends, shapes, strict=True)
    ]
    return [list(own) for own in zip(*parts, strict=True)]


def _repeat(
    move: Move, noise: list[Array], done: Array, times: Array, state: State, window: Window
) -> tuple[State, Array]:
    def once(turn: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        uniform, normal, exponential = (cut(values, turn, 1)[0] for values in noise)
        old, count = carry
        new = move.make(Noise(uniform, normal, exponential, done + turn), old, window)
        changed = [jnp.any(after != before) for after, before in zip(new[:4], old, strict=False)]
        return new, count + jnp.stack(changed).any()  # `run` drops the count, and XLA its work.

    start = state, jnp.zeros((), int)
    return jax.lax.fori_loop(0, jnp.minimum(times - done, move.block), once, start)
