"""The split of an atom into neighbours, or their merger. Area and centroid are conserved."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.stats import logistic, norm
from jaxtyping import Array, Bool, Float, Int

from jaxrecon.spectrum.collapsed.model import AREA, BROADENING, ORDINARY, POSITION, State, Window
from jaxrecon.spectrum.collapsed.patches import (
    MOVE_BINS,
    Noise,
    Patch,
    any_atom,
    are_neighbours,
    holds,
    line_shapes,
    next_atom,
    only_if,
    resized,
    with_atom,
)

_GAP_SCALE, _MAX_GAP = 1.8, 5.0  # In sigmas; gaps are proposed half-normal.
_SHARE_SCALE = 1.6  # Of the share's logistic logit, so that faint satellites are proposed too.
_LEAST_BROADENING = 0.05


class _Choice(NamedTuple):
    """An atom to split, or one to merge with the next. Only a merger has a share and a gap."""

    split: Bool[Array, ""]
    slots: Int[Array, " 2"]
    possible: Bool[Array, ""]
    area: Float[Array, ""]
    centroid: Float[Array, ""]
    sigma: Float[Array, ""]
    share: Float[Array, ""]
    gap: Float[Array, ""]
    broadening: Float[Array, " 2"]

    @staticmethod
    def make(noise: Noise, state: State, window: Window) -> "_Choice":
        split, slot = noise.uniform[0] < 0.5, any_atom(noise.uniform[1], state)
        partner, has_partner = next_atom(slot, state)
        first, second = state.atoms[:, slot], state.atoms[:, partner]
        area = first[AREA] + jnp.where(split, 0, second[AREA])
        share, distance = first[AREA] / area, second[POSITION] - first[POSITION]
        centroid = first[POSITION] + (1 - share) * distance
        sigma = state.response(window).sigma(centroid)
        has_room = (state.num_atoms > 0) & (state.num_atoms < state.atoms.shape[1])
        return _Choice(
            split,
            jnp.stack([slot, partner]),
            jnp.where(split, has_room, has_partner),
            area,
            centroid,
            sigma,
            share,
            distance / sigma,
            jnp.stack([first[BROADENING], second[BROADENING]]),
        )


def split_or_merge(noise: Noise, state: State, window: Window) -> State:
    """The parts keep the whole's width, on average."""
    choice, contrast_sd = _Choice.make(noise, state, window), window.atom_prior.widths.sd[ORDINARY]
    split, (first, second) = choice.split, choice.broadening
    gap = jnp.where(split, _GAP_SCALE * abs(noise.normal[0]), choice.gap)

    def attempt() -> State:
        logit = jnp.where(split, _SHARE_SCALE, 1) * jax.scipy.special.logit(
            jnp.where(split, noise.uniform[2], choice.share)
        )
        share = jax.nn.sigmoid(logit)
        contrast = jnp.where(split, 2 * contrast_sd * noise.normal[1], second - first)
        whole = jnp.where(split, first, first + (1 - share) * contrast)
        log_proposal = (
            logistic.logpdf(logit, 0, _SHARE_SCALE)
            - jnp.log(share * (1 - share) / 2)
            + norm.logpdf(gap, 0, _GAP_SCALE)
            + norm.logpdf(contrast, 0, 2 * contrast_sd)
        )
        widths = [whole, whole - (1 - share) * contrast, whole + share * contrast]
        return _attempt(
            noise, state, window, choice._replace(share=share, gap=gap), widths, -log_proposal
        )

    return only_if(choice.possible & (gap < _MAX_GAP), attempt, state)


def broad_or_doublet(noise: Noise, state: State, window: Window) -> State:
    """Trade a broad line for two ordinary ones, as far apart as conserves the second moment."""
    choice, scatter = _Choice.make(noise, state, window), window.atom_prior.widths.sd[ORDINARY]
    split = choice.split
    share = jnp.where(split, noise.uniform[2], choice.share)
    parts = jnp.where(split, scatter * noise.normal[:2], choice.broadening)
    # Variances, relative to sigma^2.
    within = share * jnp.exp(2 * parts[0]) + (1 - share) * jnp.exp(2 * parts[1])
    mixing = share * (1 - share)
    whole = jnp.where(split, jnp.exp(2 * choice.broadening[0]), within + mixing * choice.gap**2)
    gap, broadening = jnp.sqrt((whole - within) / mixing), jnp.log(whole) / 2

    def attempt() -> State:
        log_factor = jnp.log(whole / (mixing * gap)) - norm.logpdf(parts, 0, scatter).sum()
        widths = [broadening, parts[0], parts[1]]
        return _attempt(
            noise, state, window, choice._replace(share=share, gap=gap), widths, log_factor
        )

    possible = choice.possible & (broadening > _LEAST_BROADENING) & (gap < _MAX_GAP)
    return only_if(possible, attempt, state)


@jax.jit
def _attempt(
    noise: Noise,
    state: State,
    window: Window,
    choice: _Choice,
    widths: list[Array],
    log_factor: Array,
) -> State:
    """`log_factor` is a split's Jacobian in share, gap and widths, over its proposal's density."""
    split, (slot, partner), _, area, centroid, sigma, share, gap, _ = choice
    whole = jnp.stack([area, centroid, widths[0]])
    low = jnp.stack([share * area, centroid - (1 - share) * gap * sigma, widths[1]])
    high = jnp.stack([(1 - share) * area, centroid + share * gap * sigma, widths[2]])

    patch = Patch.around(centroid, state, window, MOVE_BINS)
    lines = [
        atom[AREA] * line_shapes(atom, patch.edges, state, window) for atom in (whole, low, high)
    ]
    change = jnp.where(split, 1, -1) * (lines[1] + lines[2] - lines[0])
    num_merged = state.num_atoms - ~split
    log_odds = (
        (window.log_intensity(low) + window.log_intensity(high) - window.log_intensity(whole))
        + jnp.log(num_merged / (num_merged + 1) * area * sigma)
        + log_factor
    )
    positions = jnp.stack([low[POSITION], high[POSITION]])
    accepted = noise.accepts(patch.gain(change) + jnp.where(split, log_odds, -log_odds))
    accepted &= holds(patch.start, MOVE_BINS, positions, window)
    accepted &= ~split | are_neighbours(positions, jnp.stack([slot, slot]), state)

    def moved() -> State:
        replaced = with_atom(state, slot, jnp.where(split, low, whole))
        return resized(replaced, split, high, partner, noise.uniform[3])

    return patch.commit(state, moved, change, accepted)
