"""The paper's likelihood of detections and non-detections (Yee, Eqs 15 to 23)."""

import math
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, ScalarLike

from jaxrecon.source.releases import Parameters
from jaxrecon.source.samples import Samples
from jaxrecon.source.transport_errors import student_t2

_ALPHA = 1 / math.pi  # With beta = 1, the expected error is the quoted one.
_EQ_19_CONSTANT = _ALPHA * math.gamma(1.5) / math.sqrt(2 * math.pi)


class PublishedErrors(eqx.Module):
    """Eq. 19 with s^2 = uncertainty^2 + (model_error x value)^2, and Eq. 23."""

    h0_covers_detections: ClassVar[bool] = False
    model_error: ScalarLike = 0.0

    def log_terms(
        self, samples: Samples, concentration: Float[Array, " sample"], parameters: Parameters
    ) -> Float[Array, " sample"]:
        # Logarithms are the cost, so both kinds of sample share them.
        scale = self._scale(samples)
        residual = jnp.maximum((samples.value - concentration) / scale, -1e18)
        excess = (samples.background + concentration) / samples.threshold + 1e-30
        log = jnp.log(jnp.where(samples.detected, _ALPHA + residual**2 / 2, excess))
        sigma = samples.background_sigma
        below = log_normal_cdf(sigma / 2 - log / sigma)
        return jnp.where(samples.detected, jnp.log(_EQ_19_CONSTANT / scale) - 1.5 * log, below)

    def cdf(
        self,
        samples: Samples,
        concentration: Float[Array, " sample"],
        parameters: Parameters,
        value: Float[Array, " sample"],
    ) -> Float[Array, " sample"]:
        """Below `value`: under Eq. 19, a Student-t, for a detection, and otherwise under Eq. 23."""
        residual = jnp.clip((value - concentration) / self._scale(samples), -1e18, 1e18)
        unseen = samples._replace(detected=jnp.zeros_like(samples.detected), threshold=value)
        below = jnp.exp(self.log_terms(unseen, concentration, parameters))
        return jnp.where(samples.detected, student_t2(residual, jnp.asarray(_ALPHA))[1], below)

    def _scale(self, samples: Samples) -> Float[Array, " sample"]:
        scale = jnp.hypot(samples.uncertainty, self.model_error * samples.value)
        return jnp.where(samples.detected, scale, 1)


def log_normal_cdf(z: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """ln Phi(z) to within 1e-6, with one logarithm where `log_ndtr` takes several."""
    far = z < -10
    tail = jnp.minimum(z, -10)
    inverse = 1 / tail**2
    mills = (1 - inverse * (1 - 3 * inverse * (1 - 5 * inverse))) / (-tail * math.sqrt(2 * math.pi))
    near = jax.lax.erfc(-z / math.sqrt(2)) / 2
    return jnp.log(jnp.where(far, mills, near)) - jnp.where(far, tail**2 / 2, 0)
