"""The split of an atom into neighbours, or their merger."""

import jax.numpy as jnp
from jax.scipy.stats import norm
from jaxtyping import Array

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
    resized,
    with_atom,
)

_GAP_SCALE = 1.8  # In sigmas; gaps are proposed half-normal.


def split_or_merge(noise: Noise, state: State, window: Window) -> tuple[State, Array]:
    """Area and centroid are conserved, and half the time the second moment too.

    Conserving it lets one broad line trade places with a doublet.
    """
    coin, pick, drawn_share, kind = noise.uniform[:4]
    split, slot = coin < 0.5, any_atom(pick, state)
    partner, has_partner = next_atom(slot, state)
    first, second = state.atoms[:, slot], state.atoms[:, partner]
    contrast_sd = 2**0.5 * window.atom_prior.widths.sd[ORDINARY]

    area = first[AREA] + jnp.where(split, 0, second[AREA])
    share = jnp.where(split, drawn_share, first[AREA] / area)
    distance = second[POSITION] - first[POSITION]
    centroid = first[POSITION] + jnp.where(split, 0, (1 - share) * distance)
    sigma = state.response(window).sigma(centroid)
    gap = jnp.where(split, _GAP_SCALE * abs(noise.normal[0]), distance / sigma)
    contrast = jnp.where(
        split, contrast_sd * noise.normal[1], second[BROADENING] - first[BROADENING]
    )
    # Variances are relative to sigma^2: whole = parts + between.
    between = jnp.where(kind < 0.5, share * (1 - share) * gap**2, 0)
    mixing, known = share + (1 - share) * jnp.exp(2 * contrast), jnp.exp(2 * first[BROADENING])
    parts = jnp.where(split, known - between, known * mixing)
    lower = 0.5 * jnp.log(parts / mixing)
    trio = jnp.array(  # The whole, then its two parts.
        [
            [area, share * area, (1 - share) * area],
            [centroid, centroid - (1 - share) * gap * sigma, centroid + share * gap * sigma],
            [0.5 * jnp.log(parts + between), lower, lower + contrast],
        ]
    )

    patch = Patch.around(centroid, state, window, MOVE_BINS)
    lines = trio[AREA, :, None] * line_shapes(trio, patch.edges[None], state, window)
    change = jnp.where(split, 1, -1) * (lines[1] + lines[2] - lines[0])
    log_intensity = window.log_intensity(trio)
    num_merged = state.num_atoms - ~split
    log_odds = (
        (log_intensity[1] + log_intensity[2] - log_intensity[0])
        + jnp.log(num_merged / (num_merged + 1) * area * sigma * (parts + between) / parts / 2)
        - norm.logpdf(gap, 0, _GAP_SCALE)
        - norm.logpdf(contrast, 0, contrast_sd)
    )
    accepted = noise.accepts(patch.gain(change) + jnp.where(split, log_odds, -log_odds))
    accepted &= (state.num_atoms > 0) & holds(patch.start, MOVE_BINS, trio[POSITION], window)
    has_room = state.num_atoms < state.atoms.shape[1]
    adjacent = are_neighbours(trio[:, 1:], jnp.stack([slot, slot]), state)
    accepted &= jnp.where(split, has_room & adjacent, has_partner)
    moved = with_atom(state, slot, jnp.where(split, trio[:, 1], trio[:, 0]))
    moved = resized(moved, split, trio[:, 2], partner)
    return patch.commit(state, moved, change, accepted), accepted
