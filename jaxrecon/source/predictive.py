"""What a posterior expects each sample to measure."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrecon.source.model import SourceModel
from jaxrecon.source.releases import Parameters

_RANGE = 40.0  # Of ln(1 + value / threshold), within which a quantile is sought.
_NUM_HALVINGS = 16


def chance_below(
    model: SourceModel,
    parameters: Parameters,
    concentration: Float[Array, " sample"],
    value: Float[Array, " sample"],
) -> Float[Array, " sample"]:
    """The probability that each sample would measure less than `value`, given one source."""
    below = model.errors.cdf(model.samples, concentration, parameters, value)
    if model.p_h1 is None:
        return below
    given_h0 = model.errors.cdf(model.samples, jnp.zeros_like(concentration), parameters, value)
    return jnp.where(model.may_be_h0, model.p_h1 * below + (1 - model.p_h1) * given_h0, below)


def predictive_quantiles(
    model: SourceModel,
    parameters: Parameters,
    concentration: Float[Array, "draw sample"],
    levels: Float[Array, " level"],
) -> Float[Array, "level sample"]:
    """Of a new measurement, over equal-weight draws. One below zero is given as zero."""

    def as_value(place: Array) -> Array:
        return model.samples.threshold * jnp.expm1(place)

    def quantile(level: Array) -> Array:
        def halve(number: Array, low: Array) -> Array:
            middle = low + _RANGE * 0.5 ** (number + 1)
            below = jax.vmap(chance_below, (None, 0, 0, None))(
                model, parameters, concentration, as_value(middle)
            )
            return jnp.where(below.mean(0) < level, middle, low)

        zero = jnp.zeros_like(model.samples.threshold)
        return as_value(jax.lax.fori_loop(0, _NUM_HALVINGS, halve, zero))

    return jax.lax.map(quantile, levels)
