"""The default likelihood, for errors that come from the transport model."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrecon.source.priors import LogNormal
from jaxrecon.source.releases import Parameters, Priors
from jaxrecon.source.samples import Samples

_QUIET_SCALE = 0.5  # Of the error's scale, where no plume is predicted.


class TransportErrors(eqx.Module):
    """Each measurement y has one distribution, with multiplicative and heavy-tailed errors.

    With c the source's concentration, b the background and o half the threshold,

        ln((y + o) / (c + b + o)) / sigma  ~  Student-t with 2 degrees of freedom.

    A detection counts with the density of y, and a non-detection with the CDF at its threshold.
    sigma is the inferred `error_scale` inside the plume. Outside it is half that, or the
    background's own scatter if larger; the laboratory's error adds in quadrature.
    """

    h0_covers_detections: ClassVar[bool] = True

    @staticmethod
    def priors() -> Priors:
        """`model_bias` multiplies every prediction, so no number of samples averages it out."""
        return {
            "error_scale": LogNormal(jnp.asarray(1.0, float), jnp.asarray(0.3, float)),
            "model_bias": LogNormal(jnp.asarray(1.0, float), jnp.asarray(0.4, float)),
        }

    def log_terms(
        self, samples: Samples, concentration: Float[Array, " sample"], parameters: Parameters
    ) -> Float[Array, " sample"]:
        offset, scale = samples.threshold / 2, parameters["error_scale"]
        measured, quiet = samples.value + offset, samples.background + offset
        predicted = jnp.minimum(concentration + quiet, 1e30 * jnp.minimum(measured, 1))
        outside = quiet / predicted
        quiet_scale = jnp.maximum(
            _QUIET_SCALE * scale, samples.background_sigma * samples.background / quiet
        )
        variance = (
            (1 - outside) * scale**2
            + outside * quiet_scale**2
            + (samples.uncertainty / measured) ** 2
        )
        residual = jnp.log(measured / predicted)
        inverse = jax.lax.rsqrt(2 * variance + residual**2)
        density = variance * inverse**3 / measured
        # The CDF is (1 + sine) / 2, written so that its lower tail does not cancel.
        sine = residual * inverse
        tail = variance * inverse**2 / (1 + jnp.abs(sine))
        return jnp.log(jnp.where(samples.detected, density, jnp.where(sine < 0, tail, 1 - tail)))
