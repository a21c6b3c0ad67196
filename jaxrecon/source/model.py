"""A source hypothesis, from the sampler's coordinates to the likelihood."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, Scalar, ScalarLike

from jaxrecon.sampling import Path, StandardNormal
from jaxrecon.source.misplacement import Misplacement
from jaxrecon.source.priors import Fixed
from jaxrecon.source.published_errors import PublishedErrors
from jaxrecon.source.releases import Parameters, Priors, Release
from jaxrecon.source.samples import Samples
from jaxrecon.source.sensitivity import Sensitivity
from jaxrecon.source.transport_errors import TransportErrors

# Points times samples in one batch: what stays in a CPU's cache, and what fills a GPU.
_BATCH_VALUES = {"cpu": 2**16, "gpu": 2**25}
_LOG10_RESCALE = 15  # Brings sensitivities near 1, so that sums of their powers suit float32.


class SourceModel(eqx.Module):
    """Calling it gives the log likelihood of a position (Yee, Eq. 15).

    A position has one standard normal coordinate for each of `free_names`, which that parameter's
    prior maps to a value. So the prior of a position is N(0, I), without units or edges.

    Attributes
    ----------
    priors
        Of `lon` and `lat` (unless the fields are for one site), and of the parameters of the
        release and the errors.
    unit_factor
        How many of the samples' units make 1 Bq/m3, or 1 kg/m3.
    p_h1
        The probability that the source bears on a sample (Eq. 20). None is the paper's 1.
    centred
        Rotates the strength's quantile so that its coordinate is 0 where the strength fits the
        detections. That leaves the prior as it is, and straightens the posterior's thinnest ridge.
    """

    priors: Priors
    release: Release
    sensitivity: Sensitivity
    samples: Samples
    errors: PublishedErrors | TransportErrors
    unit_factor: Scalar
    p_h1: ScalarLike | None = None
    misplacement: Misplacement | None = None
    centred: bool = eqx.field(static=True, default=True)

    @property
    def free_names(self) -> list[str]:
        return sorted(name for name, prior in self.priors.items() if not isinstance(prior, Fixed))

    def path(self, *, on_cpu: bool = True) -> Path:
        """The path from the prior to this model's posterior."""
        values = _BATCH_VALUES["cpu" if on_cpu else "gpu"]
        batch_size = 1 << max(6, round(math.log2(values / self.samples.value.size)))
        return Path(StandardNormal(len(self.free_names)), self, batch_size=batch_size)

    def __call__(self, position: Float[Array, " dim"]) -> Scalar:
        parameters, concentration = self.source(position)
        terms = self.errors.log_terms(self.samples, concentration, parameters)
        if self.p_h1 is not None:
            given_h0 = self.errors.log_terms(
                self.samples, jnp.zeros_like(concentration), parameters
            )
            either = jnp.logaddexp(jnp.log(self.p_h1) + terms, jnp.log(1 - self.p_h1) + given_h0)
            terms = jnp.where(
                ~self.samples.detected | self.errors.h0_covers_detections, either, terms
            )
        return jnp.where(self.samples.present, terms, 0).sum()

    @jax.jit  # So that the programs that use it share one trace.
    def source(self, position: Float[Array, " dim"]) -> tuple[Parameters, Float[Array, " sample"]]:
        """The parameters at a position, and the concentrations that they give (Eq. 29)."""
        free = jax.lax.erfc(-position / math.sqrt(2)) / 2
        levels = dict.fromkeys(self.priors, jnp.zeros(())) | dict(
            zip(self.free_names, free, strict=True)
        )
        parameters = self.release.parameters(self.priors, levels)
        site = (parameters.get("lon", jnp.zeros(())), parameters.get("lat", jnp.zeros(())))
        response = self.release.response(self.sensitivity, site, parameters)
        factor = self.unit_factor * parameters.get("model_bias", 1.0)
        name = self.release.strength
        if self.centred:
            fitted = self._fitted_log10_strength(response) - jnp.log10(factor)
            levels[name] = (levels[name] - 0.5 + self.priors[name].cdf(fitted)) % 1
            parameters = self.release.parameters(self.priors, levels)
        return parameters, 10 ** parameters[name] * (factor * response)

    def draw_parameters(self, key: PRNGKeyArray, position: Float[Array, " dim"]) -> Parameters:
        """The parameters as they are reported: of the true source, not the apparent one."""
        parameters, _ = self.source(position)
        if self.misplacement is None:
            return parameters
        return self.misplacement.true_source(key, self.priors, self.release, parameters)

    def _fitted_log10_strength(self, response: Float[Array, " sample"]) -> Scalar:
        """Least squares on the square roots of the ratios, which no single miss can rule."""
        values = self.samples.value / self.samples.value.max()
        ratio = response * (10.0**_LOG10_RESCALE / values) + 1e-18
        roots = jnp.where(self.samples.detected, jnp.sqrt(ratio), 0).sum()
        total = jnp.where(self.samples.detected, ratio, 0).sum()
        return 2 * jnp.log10(roots / total) + jnp.log10(self.samples.value.max()) + _LOG10_RESCALE
