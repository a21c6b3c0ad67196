"""Steps of eta, the resolution and tails that a window's lines share."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrecon.spectrum.collapsed.model import (
    AREA,
    BROADENING,
    ORDINARY,
    POSITION,
    State,
    Window,
    bin_sum,
    log_likelihood_gain,
)
from jaxrecon.spectrum.collapsed.patches import (
    LINE_BINS,
    Noise,
    cut,
    line_shapes,
    paste,
    patch_start,
)


def peak_counts(state: State, window: Window) -> Float[Array, " bin"]:
    def add_atom(slot: Array, peaks: Array) -> Array:
        atom = state.atoms[:, slot]
        start = patch_start(atom[POSITION], window, LINE_BINS)
        shape = line_shapes(atom, cut(window.edges, start, LINE_BINS + 1), state, window)
        return paste(peaks, cut(peaks, start, LINE_BINS) + atom[AREA] * shape, start)

    return jax.lax.fori_loop(0, state.num_atoms, add_atom, jnp.zeros_like(window.counts))


def step_eta(noise: Noise, state: State, window: Window) -> State:
    """A random walk that drags the atoms along, since a tail takes its counts from the core.

    Recomputing the peaks also clears the other moves' rounding errors.
    """
    eta = state.eta + (window.eta_step * noise.normal[None, : len(state.eta)]).sum(1)
    growth, shift = (window.eta_drag * (jnp.exp(eta) - jnp.exp(state.eta))[None]).sum(1)
    area, position, broadening = state.atoms
    dragged = jnp.stack([area * jnp.exp(growth), position + shift, broadening])
    moved = state._replace(eta=eta, atoms=jnp.where(state.alive[None], dragged, state.atoms))
    peaks, expected = peak_counts(moved, window), state.background + state.peaks
    by_atom = window.log_mass(*dragged[:2]) - window.log_mass(area, position) + growth
    accepted = noise.accepts(
        log_likelihood_gain(window.counts, window.weight, expected, peaks - state.peaks)
        + bin_sum(jnp.where(state.alive, by_atom, 0))
        + _log_prior(eta, window)
        - _log_prior(state.eta, window)
    )
    return state._replace(
        atoms=jnp.where(accepted, moved.atoms, state.atoms),
        eta=jnp.where(accepted, eta, state.eta),
        peaks=jnp.where(accepted, peaks, state.peaks),
    )


def trade_widths(noise: Noise, state: State, window: Window) -> State:
    """Widen the response and narrow each atom alike, which the data cannot see."""
    prior, widths = window.atom_prior.widths, jnp.arange(len(state.eta)) < 3
    shift = 2 * prior.sd[ORDINARY] * noise.normal[0] / jnp.sqrt(state.num_atoms + 1)
    eta, broadening = state.eta + jnp.where(widths, shift, 0), state.atoms[BROADENING]
    gain = prior.log_density(broadening - shift) - prior.log_density(broadening)
    accepted = noise.accepts(
        jnp.where(state.alive, gain, 0).sum()
        + _log_prior(eta, window)
        - _log_prior(state.eta, window)
    )
    atoms = jnp.stack([*state.atoms[:BROADENING], broadening - jnp.where(accepted, shift, 0)])
    return state._replace(eta=jnp.where(accepted, eta, state.eta), atoms=atoms)


def _log_prior(eta: Array, window: Window) -> Array:
    distance = eta - window.response.eta
    return -0.5 * (window.eta_precision * jnp.outer(distance, distance)).sum()
