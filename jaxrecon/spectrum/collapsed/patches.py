"""What the atoms' moves share. Each reads and writes only the few bins that its lines reach."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxrecon.spectrum.collapsed.model import POSITION, State, Window, log_likelihood_gain

LINE_BINS = 32  # A window's bins must be wide enough for these to hold any line's reach.
MOVE_BINS = 48


class Noise(NamedTuple):
    """One move's random numbers. They are drawn in blocks, which is far quicker."""

    uniform: Float[Array, " uniform"]
    normal: Float[Array, " normal"]
    exponential: Float[Array, ""]
    turn: Int[Array, ""]  # How often the sweep has made this move already.

    def stride(self) -> Float[Array, ""]:
        """The share of the way to the mode that a proposal goes, on average.

        1 is an independent draw if the posterior is Gaussian. Going past the mode (over-relaxing)
        offsets the drag of the other parameters. The short strides never stick.
        """
        return jnp.minimum(70 * self.uniform[0] ** 2 + 0.003, 1.55)

    def accepts(self, log_ratio: Array) -> Bool[Array, ""]:
        return -self.exponential < log_ratio  # False for NaN.


class Patch(NamedTuple):
    start: Int[Array, ""]
    edges: Float[Array, " edge"]
    counts: Float[Array, " bin"]
    weight: Float[Array, " bin"]
    peaks: Float[Array, " bin"]
    background: Float[Array, " bin"]

    @staticmethod
    def around(position: Array, state: State, window: Window, size: int) -> "Patch":
        start = patch_start(position, window, size)
        per_bin = (window.counts, window.weight, state.peaks, state.background)
        return Patch(
            start,
            cut(window.edges, start, size + 1),
            *(cut(values, start, size) for values in per_bin),
        )

    def expected(self, change: Array | float = 0.0) -> Array:
        return self.background + jnp.maximum(self.peaks + change, 0)

    def gain(self, change: Array) -> Array:
        return log_likelihood_gain(self.counts, self.weight, self.expected(), change)

    def commit(
        self, state: State, moved: Callable[[], State], change: Array, accepted: Array
    ) -> State:
        """If accepted, add `change` to the peaks and take the atoms that `moved` gives."""

        def changed() -> State:
            peaks = paste(state.peaks, jnp.maximum(self.peaks + change, 0), self.start)
            return moved()._replace(peaks=peaks)

        return only_if(accepted, changed, state)


def only_if(condition: Array, attempt: Callable[[], State], state: State) -> State:
    """For changes of the atoms and peaks. Unlike a select, this lets a CPU skip the work."""

    def parts(state: State) -> tuple[Array, ...]:
        return state.atoms, state.num_atoms, state.peaks

    atoms, num_atoms, peaks = jax.lax.cond(
        condition, lambda: parts(attempt()), lambda: parts(state)
    )
    return state._replace(atoms=atoms, num_atoms=num_atoms, peaks=peaks)


def cut(values: Array, start: Array, size: int) -> Array:
    return jax.lax.dynamic_slice_in_dim(values, start, size, allow_negative_indices=False)


def paste(values: Array, part: Array, start: Array) -> Array:
    return jax.lax.dynamic_update_slice_in_dim(values, part, start, 0, allow_negative_indices=False)


def patch_start(position: Array, window: Window, size: int) -> Array:
    start = window.bin_at[window.grid_index(position)] - size // 2
    return jnp.clip(start, 0, len(window.counts) - size)


def holds(start: Array, size: int, positions: Array, window: Window) -> Bool[Array, ""]:
    """Whether a patch has all the bins that lines at `positions` reach."""
    response = window.response
    low = jnp.maximum(positions.min() - response.reach, response.span[0])
    high = jnp.minimum(positions.max() + response.reach, response.span[1])
    return (window.edges[start] <= low) & (window.edges[start + size] >= high)


def line_shapes(atoms: Array, edges: Array, state: State, window: Window) -> Array:
    """Each atom's share in each bin."""
    _, position, broadening = atoms
    response = state.response(window)
    return response.bin_masses(edges, position, response.sigma(position) * jnp.exp(broadening))


def any_atom(uniform: Array, state: State) -> Int[Array, ""]:
    return jnp.maximum(jnp.minimum((uniform * state.num_atoms).astype(int), state.num_atoms - 1), 0)


def next_atom(slot: Array, state: State) -> tuple[Int[Array, ""], Bool[Array, ""]]:
    """The nearest atom above the one in `slot`, and whether there is one."""
    position = state.atoms[POSITION]
    above = jnp.where(state.alive & (position > position[slot]), position, jnp.inf)
    nearest = above.min()
    slots = jnp.arange(len(above))
    return jnp.where(above == nearest, slots, 0).max(), nearest < jnp.inf


def are_neighbours(pair: Float[Array, " 2"], slots: Array, state: State) -> Bool[Array, ""]:
    """Whether two positions are in order with no atom between, not counting those in `slots`."""
    (low, high), position = pair, state.atoms[POSITION]
    index = jnp.arange(len(position))
    others = state.alive & (index != slots[0]) & (index != slots[1])
    return (low < high) & ~(others & (position > low) & (position < high)).any()


def with_atom(state: State, slot: Array, atom: Float[Array, " 3"]) -> State:
    chosen = jnp.arange(state.atoms.shape[1]) == slot
    return state._replace(atoms=jnp.where(chosen[None], atom[:, None], state.atoms))


def resized(
    state: State, grow: Array, new: Float[Array, " 3"], doomed: Array, uniform: Array
) -> State:
    """Put `new` in any slot and its occupant last, or else fill the slot `doomed` with the last.

    So a slot says nothing about its atom, and other moves may visit the slots in order.
    """
    count = state.num_atoms
    slot = jnp.where(grow, jnp.minimum((uniform * (count + 1)).astype(int), count), doomed)
    last = state.atoms[:, jnp.maximum(count - 1, 0)]
    moved = with_atom(
        with_atom(state, count, state.atoms[:, slot]), slot, jnp.where(grow, new, last)
    )
    return moved._replace(num_atoms=count + jnp.where(grow, 1, -1))
