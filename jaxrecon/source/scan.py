"""The scan that starts the search: every place and time, each with the strength that fits it."""

import jax.numpy as jnp

from jaxrecon.sampling import Mixture
from jaxrecon.sampling.pilot import num_components
from jaxrecon.source.model import SourceModel


def scan_reference(model: SourceModel) -> Mixture:
    """Like the prior, but close to the fitted strength of a `centred` model.

    It has the shape of a fitted reference, so that the scan shares the later rounds' compiled code.
    """
    dim = len(model.free_names)
    count = num_components(dim)
    is_strength = jnp.array([name == model.release.strength for name in model.free_names])
    # Student-t at scale 0.8 is close to the standard normal. The strength gets a ladder of widths.
    scale = jnp.where(is_strength[:, None], jnp.geomspace(0.01, 0.1, count)[None], 0.8)[None]
    identity = jnp.eye(dim)[:, :, None]
    log_share = jnp.log(jnp.ones(count) / count)
    return Mixture(log_share, jnp.zeros((dim, count)), identity * scale, identity / scale)
