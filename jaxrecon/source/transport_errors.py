"""The default likelihood, for errors that come from the transport model."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrecon.sampling.xla import fence
from jaxrecon.source.priors import LogNormal
from jaxrecon.source.releases import Parameters, Priors
from jaxrecon.source.samples import Samples

ERROR_PARAMETERS = ("error_scale", "model_bias")
_QUIET_SCALE = 0.5  # Of the error's scale, where no plume is predicted.
_FRACTIONATION = 0.1  # How far the transport of two nuclides in the same air differs, in ln units.
_WILDEST = 20.0  # Of a drawn error, in ln units: the tails would overflow float32.


class TransportErrors(eqx.Module):
    """Each measurement y has one distribution, with multiplicative and heavy-tailed errors.

    With c the source's concentration, b the background and o half the threshold,

        ln((y + o) / (c + b + o)) / sigma  ~  Student-t with 2 degrees of freedom.

    A detection counts with the density of y, and a non-detection with the CDF at its threshold.
    sigma is the inferred `error_scale` inside the plume. Outside it is half that, or the
    background's own scatter if larger; the laboratory's error adds in quadrature.

    Nuclides in the same air share their transport error. So once one of them is detected, the
    others' c is corrected by its ratio, and their sigma in the plume is only what that leaves.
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
        predicted, variance = _distribution(samples, concentration, parameters)
        measured = samples.value + samples.threshold / 2
        density, below = student_t2(jnp.log(measured / predicted), variance)
        return jnp.log(jnp.where(samples.detected, density / measured, below))

    def cdf(
        self,
        samples: Samples,
        concentration: Float[Array, " sample"],
        parameters: Parameters,
        value: Float[Array, " sample"],
    ) -> Float[Array, " sample"]:
        """The probability that each sample would measure less than `value`."""
        predicted, variance = _distribution(samples, concentration, parameters)
        return student_t2(jnp.log((value + samples.threshold / 2) / predicted), variance)[1]

    def draw(
        self,
        key: PRNGKeyArray,
        samples: Samples,
        concentration: Float[Array, " sample"],
        parameters: Parameters,
    ) -> Float[Array, " sample"]:
        """What each sample measures, if it has no laboratory error and no `lead`."""
        predicted, variance = _distribution(samples, concentration, parameters)
        sine = jr.uniform(key, predicted.shape, minval=-1)
        residual = sine * jnp.sqrt(2 * variance / (1 - sine**2))
        return predicted * jnp.exp(residual.clip(-_WILDEST, _WILDEST)) - samples.threshold / 2


def student_t2(residual: Array, variance: Array) -> tuple[Array, Array]:
    """The density and the CDF, for 2 degrees of freedom and a squared scale of `variance`."""
    inverse = jax.lax.rsqrt(2 * variance + residual**2)
    # The CDF is (1 + sine) / 2, written so that its lower tail does not cancel.
    sine = residual * inverse
    tail = variance * inverse**2 / (1 + jnp.abs(sine))
    return variance * inverse**3, jnp.where(sine < 0, tail, 1 - tail)


def _distribution(
    samples: Samples, concentration: Float[Array, " sample"], parameters: Parameters
) -> tuple[Float[Array, " sample"], Float[Array, " sample"]]:
    """c + b + o, and sigma^2."""
    offset, scale = samples.threshold / 2, parameters["error_scale"]
    measured, quiet = samples.value + offset, samples.background + offset
    most, laboratory = 1e30 * jnp.minimum(measured, 1), (samples.uncertainty / measured) ** 2
    predicted, in_plume = jnp.minimum(concentration + quiet, most), scale**2
    if (lead := samples.lead) is not None:
        # A lead that is near its background, as measured or as predicted, tells little.
        unexplained = scale * quiet / jnp.maximum(jnp.minimum(measured, predicted), quiet)
        follows = lead != jnp.arange(lead.size)
        left = unexplained**2 + laboratory + _FRACTIONATION**2
        left, ratio = fence(tuple(own[lead] for own in fence((left, measured / predicted))))
        in_plume = jnp.where(follows, left, in_plume)
        corrected = jnp.minimum(concentration, most) * ratio + quiet
        predicted = jnp.where(follows, jnp.minimum(corrected, most), predicted)
    outside = quiet / predicted
    quiet_scale = jnp.maximum(
        _QUIET_SCALE * scale, samples.background_sigma * samples.background / quiet
    )
    return predicted, (1 - outside) * in_plume + outside * quiet_scale**2 + laboratory
