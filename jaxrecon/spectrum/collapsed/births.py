"""The birth or death of one atom."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxrecon.spectrum.collapsed.model import AREA, BROADENING, POSITION, State, Window
from jaxrecon.spectrum.collapsed.patches import (
    LINE_BINS,
    Noise,
    Patch,
    any_atom,
    line_shapes,
    resized,
)


def birth_tables(odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Window.birth_cells` and `birth_share`, roughly in proportion to `odds` and nowhere 0."""
    spare = np.rint(7 * len(odds) * np.cumsum(odds) / odds.sum()).astype(int)
    tickets = 1 + np.diff(spare, prepend=0)
    return np.repeat(np.arange(len(odds)), tickets), tickets / tickets.sum()


def birth_or_death(noise: Noise, state: State, window: Window) -> State:
    """A birth's area is proposed around the matched filter's estimate, from a cut logistic law."""
    coin, pick, within, kind, level, place = noise.uniform
    prior, birth = window.atom_prior, coin < 0.5
    slot = any_atom(pick, state)
    old = state.atoms[:, slot]
    cell = window.birth_cells[(pick * len(window.birth_cells)).astype(int)]
    cell_width = window.length / len(window.birth_share)
    position = jnp.where(birth, window.edges[0] + (cell + within) * cell_width, old[POSITION])
    broadening = window.birth_widths.draw(kind, noise.normal[0])
    atom = jnp.stack([old[AREA], position, jnp.where(birth, broadening, old[BROADENING])])

    patch = Patch.around(position, state, window, LINE_BINS)
    shape = line_shapes(atom, patch.edges, state, window)
    without = patch.expected(jnp.where(birth, 0, -old[AREA]) * shape)
    filtered = patch.weight * shape / without
    variance = 1 / ((filtered * shape).sum() + 1 / prior.theta**2)
    estimate = variance * (filtered * (patch.counts - without)).sum()
    sd = jnp.sqrt(variance + jnp.maximum(estimate, 0))
    centre, scale = estimate - sd**2 / jnp.maximum(estimate, 1.5 * sd), 0.55 * sd
    cell = window.grid_index(position)
    least = (prior.floor[cell] - centre) / scale
    log_kept = jax.nn.log_sigmoid(-least)
    log_above = log_kept + jnp.log1p(-level)
    drawn = centre + scale * (jnp.log(-jnp.expm1(log_above)) - log_above)
    area = jnp.where(birth, drawn, old[AREA])
    atom = jnp.stack([area, position, atom[BROADENING]])

    log_proposal = (
        jax.scipy.stats.logistic.logpdf(area, centre, scale)
        - log_kept
        + jnp.log(window.birth_share[cell] / cell_width)
        + window.birth_widths.log_density(atom[BROADENING])
    )
    log_odds = window.log_intensity(atom) - log_proposal - jnp.log(state.num_atoms + birth)
    change = jnp.where(birth, area, -area) * shape
    accepted = noise.accepts(patch.gain(change) + jnp.where(birth, log_odds, -log_odds))
    accepted &= jnp.where(birth, state.num_atoms < state.atoms.shape[1], state.num_atoms > 0)
    return patch.commit(state, lambda: resized(state, birth, atom, slot, place), change, accepted)
