"""Steps of one atom, or of two neighbours together, proposed by Fisher scoring."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrecon.spectrum.collapsed.model import POSITION, State, Window, bin_sum
from jaxrecon.spectrum.collapsed.patches import (
    MOVE_BINS,
    Noise,
    Patch,
    are_neighbours,
    holds,
    next_atom,
    only_if,
    patch_start,
    with_atom,
)
from jaxrecon.spectrum.response import masses_between, standard_line


def step_atom(noise: Noise, state: State, window: Window) -> State:
    """Move one atom's area, position and width."""
    return _step(noise, state, window, (noise.turn % state.num_atoms)[None])


def step_pair(noise: Noise, state: State, window: Window) -> State:
    """Move two neighbours, which a blend ties together."""
    slot = noise.turn % state.num_atoms
    partner, has_partner = next_atom(slot, state)
    slots = jnp.stack([slot, partner])
    possible = has_partner & _overlap(state.atoms[:, slots], state, window)
    return only_if(possible, lambda: _step(noise, state, window, slots), state)


def _overlap(pair: Float[Array, "3 2"], state: State, window: Window) -> Array:
    _, (low, high), broadening = pair
    return high - low < 1.8 * state.response(window).sigma(low) * jnp.exp(broadening).sum()


class _Gaussian(NamedTuple):
    """A local fit to the posterior: its precision is root root', and root' (mode - here) = pull."""

    root: list[list[Array]]
    pull: list[Array]

    def log_density(self, jump: Array, stride: Array) -> Array:
        total = jnp.zeros(())
        for j, pull in enumerate(self.pull):
            whitened = sum(self.root[i][j] * jump[i] for i in range(j, len(jump)))
            total += jnp.log(self.root[j][j])
            total -= 0.5 * (whitened - stride * pull) ** 2 / (stride * (2 - stride))
        return total

    def jump(self, normal: Array, stride: Array) -> Array:
        jump = {}
        for j in reversed(range(len(self.pull))):
            whitened = stride * self.pull[j] + jnp.sqrt(stride * (2 - stride)) * normal[j]
            known = sum(self.root[i][j] * value for i, value in jump.items())
            jump[j] = (whitened - known) / self.root[j][j]
        return jnp.stack([jump[j] for j in sorted(jump)])


def _step(noise: Noise, state: State, window: Window, slots: Array) -> State:
    old = state.atoms[:, slots]
    patch = Patch.around(old[POSITION].mean(), state, window, MOVE_BINS)
    stride = noise.stride()
    old_counts, old_slopes = _lines(old, patch, state, window)
    forward = _fit(old, old_slopes, patch, patch.expected(), state, window)
    jump = forward.jump(noise.normal, stride)
    new = old + jump.reshape(3, -1)
    new_counts, new_slopes = _lines(new, patch, state, window)
    change = new_counts - old_counts
    backward = _fit(new, new_slopes, patch, patch.expected(change), state, window)

    accepted = noise.accepts(
        patch.gain(change)
        + (window.log_intensity(new) - window.log_intensity(old)).sum()
        + backward.log_density(-jump, stride)
        - forward.log_density(jump, stride)
    )
    positions = jnp.concatenate([old[POSITION], new[POSITION]])
    for start in (patch.start, patch_start(new[POSITION].mean(), window, MOVE_BINS)):
        accepted &= holds(start, MOVE_BINS, positions, window)
    if len(slots) == 2:
        accepted &= are_neighbours(new[POSITION], slots, state) & _overlap(new, state, window)

    def moved() -> State:
        result = state
        for slot, atom in zip(slots, new.T, strict=True):
            result = with_atom(result, slot, atom)
        return result

    return patch.commit(state, moved, change, accepted)


@jax.jit
def _lines(
    atoms: Float[Array, "3 atom"], patch: Patch, state: State, window: Window
) -> tuple[Array, list[Array]]:
    """The atoms' counts, and their slopes in each free parameter."""
    response, counts, slopes = state.response(window), jnp.zeros_like(patch.counts), []
    for area, position, broadening in atoms.T:
        sigma = response.sigma(position) * jnp.exp(broadening)
        offsets = response.offsets(patch.edges, position, sigma)
        below, density = standard_line(offsets, response.tails)
        shape = masses_between(below)
        counts += area * shape
        slopes.append(
            [shape, -area / sigma * jnp.diff(density), -area * jnp.diff(offsets * density)]
        )
    return counts, [own[row] for row in range(3) for own in slopes]


@jax.jit
def _fit(
    atoms: Array, slopes: list[Array], patch: Patch, expected: Array, state: State, window: Window
) -> _Gaussian:
    area, position, broadening = atoms
    usual, scatter = window.atom_prior.widths.nearest(broadening)
    width_precision = scatter**-2
    # The first two only keep a faint atom's steps within its own size and width.
    precision = jnp.concatenate(
        [area**-2, state.response(window).sigma(position) ** -2, width_precision]
    )
    pull = jnp.concatenate([-1 / area, 0 * area, (usual - broadening) * width_precision])
    weight, residual = patch.weight / expected, patch.counts - expected

    # Cholesky, unrolled: a library call costs more than the rest of the move.
    root: list[list[Array]] = []
    whitened: list[Array] = []
    for i, slope in enumerate(slopes):
        sums = [bin_sum(weight * slope * other) for other in (*slopes[: i + 1], residual)]
        row: list[Array] = []
        for j in range(i):
            row.append((sums[j] - sum(row[k] * root[j][k] for k in range(j))) / root[j][j])
        left = 1.0001 * sums[i] + precision[i] - sum(value**2 for value in row)
        row.append(jnp.sqrt(left))
        known = sum(row[k] * whitened[k] for k in range(i))
        whitened.append((sums[-1] + pull[i] - known) / row[i])
        root.append(row)
    return _Gaussian(root, whitened)
