"""The scan that starts the search: every place and time, each with the strength that fits it."""

import jax.numpy as jnp

from jaxrecon.sampling.mixture import PRIOR_SCALE, Mixture
from jaxrecon.sampling.pilot import num_components
from jaxrecon.source.model import SourceModel


def scan_reference(model: SourceModel, coordinates: tuple[int, ...] | None = None) -> Mixture:
    """Like the prior, but close to the fitted strength of a `centred` model.

    It has the shape of a fitted reference, so that the scan shares the later rounds' compiled code.
    It covers the given `coordinates`, or all of them.
    """
    is_strength = jnp.array([name in model.strengths for name in model.free_names], bool)
    is_strength = jnp.pad(is_strength, (0, model.dim - is_strength.size))
    is_strength = is_strength[jnp.array(coordinates)] if coordinates else is_strength
    is_strength &= model.centred
    dim = is_strength.size
    count = num_components(dim)
    # The strength gets a ladder of widths.
    scale = jnp.where(is_strength[:, None], jnp.geomspace(0.01, 0.1, count)[None], PRIOR_SCALE)[
        None
    ]
    identity = jnp.eye(dim)[:, :, None]
    log_share = jnp.log(jnp.ones(count) / count)
    return Mixture(log_share, jnp.zeros((dim, count)), identity * scale, identity / scale)
