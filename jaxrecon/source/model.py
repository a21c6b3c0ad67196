"""A source hypothesis, from the sampler's coordinates to the likelihood."""

import math
from collections.abc import Mapping
from typing import Protocol, runtime_checkable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, Scalar, ScalarLike

from jaxrecon.sampling import Path, StandardNormal
from jaxrecon.source.misplacement import Misplacement
from jaxrecon.source.nuclides import Nuclides
from jaxrecon.source.priors import is_free
from jaxrecon.source.published_errors import PublishedErrors
from jaxrecon.source.releases import Parameters, Priors, Release, independent_density
from jaxrecon.source.samples import Samples
from jaxrecon.source.sensitivity import LookUp
from jaxrecon.source.transport_errors import ERROR_PARAMETERS, TransportErrors


@runtime_checkable
class Term(Protocol):
    """The log likelihood of other data, as a JAX function of the parameters by name."""

    def __call__(self, parameters: Parameters, /) -> Scalar: ...


# Points times samples in one batch: what stays in a CPU's cache, and what fills a GPU.
_BATCH_VALUES = {"cpu": 2**16, "gpu": 2**25}
_LOG10_RESCALE = 15  # Brings sensitivities near 1, so that sums of their powers suit float32.


class SourceModel(eqx.Module):
    """Calling it gives the log likelihood of a position (Yee, Eq. 15).

    A position has one standard normal coordinate for each of `free_names`, which that parameter's
    prior maps to a value. The release's `shape` and the misplacement's shift follow, if there are
    any. So the prior of a position is N(0, I), without units or edges.

    Attributes
    ----------
    priors
        Of `lon` and `lat` (unless the fields are for one site), and of the parameters of the
        release and the errors.
    unit_factor
        How many of the samples' units make 1 Bq/m3, or 1 kg/m3.
    p_h1
        The probability that the source bears on a sample (Eq. 20). None is the paper's 1.
    nuclides
        None if there is one.
    terms
        Log likelihoods of other data, each a pytree that is called with the parameters.
    centred
        Rotates the strength's quantile so that its coordinate is 0 where the strength fits the
        detections. That leaves the prior as it is, and straightens the posterior's thinnest ridge.
    """

    priors: Priors
    release: Release
    sensitivity: LookUp
    samples: Samples
    errors: PublishedErrors | TransportErrors
    unit_factor: Scalar
    p_h1: ScalarLike | None = None
    misplacement: Misplacement | None = None
    nuclides: Nuclides | None = None
    terms: tuple[Term, ...] = ()
    centred: bool = eqx.field(static=True, default=True)

    @property
    def free_names(self) -> list[str]:
        return sorted(name for name, prior in self.priors.items() if is_free(prior))

    @property
    def dim(self) -> int:
        shift_size = (
            self.misplacement.shift_size(self.priors, self.release) if self.misplacement else 0
        )
        return len(self.free_names) + self.release.shape_size + shift_size

    @property
    def is_error(self) -> np.ndarray:
        """Which coordinates are of the errors' parameters."""
        places = [place for place, name in enumerate(self.free_names) if name in ERROR_PARAMETERS]
        return np.isin(np.arange(self.dim), places)

    @property
    def strengths(self) -> list[str]:
        """The name of each nuclide's strength."""
        suffixes = [f"_{name}" for name in self.nuclides.names] if self.nuclides else [""]
        return [self.release.strength + suffix for suffix in suffixes]

    def path(self, *, on_cpu: bool = True) -> Path:
        """The path from the prior to this model's posterior."""
        values = _BATCH_VALUES["cpu" if on_cpu else "gpu"]
        batch_size = 1 << max(6, round(math.log2(values / self.samples.value.size)))
        return Path(StandardNormal(self.dim), self, batch_size=batch_size)

    def __call__(self, position: Float[Array, " dim"]) -> Scalar:
        return self._log_likelihood(*self.source(position))

    def log_likelihood(self, parameters: Mapping[str, ArrayLike]) -> Scalar:
        """Of a source that is given by the values of `free_names`, for priors of your own.

        It is the source that the fields point to: any misplacement of the plume is left out.
        """
        return self._log_likelihood(self._completed(parameters), self.predict(parameters))

    def predict(self, parameters: Mapping[str, ArrayLike]) -> Float[Array, " sample"]:
        """The concentrations that such a source gives (Eq. 29)."""
        whole = self._completed(parameters)
        return self._strength(whole) * (self._factor(whole) * self._response(whole))

    def log_terms(
        self, parameters: Parameters, concentration: Float[Array, " sample"]
    ) -> Float[Array, " sample"]:
        """Each sample's log likelihood."""
        terms = self.errors.log_terms(self.samples, concentration, parameters)
        if self.p_h1 is not None:
            given_h0 = self.errors.log_terms(
                self.samples, jnp.zeros_like(concentration), parameters
            )
            either = jnp.logaddexp(jnp.log(self.p_h1) + terms, jnp.log(1 - self.p_h1) + given_h0)
            terms = jnp.where(self.may_be_h0, either, terms)
        return jnp.where(self.samples.present, terms, 0)

    @property
    def may_be_h0(self) -> Bool[Array, " sample"]:
        return ~self.samples.detected | self.errors.h0_covers_detections

    @jax.jit  # So that the programs that use it share one trace.
    def source(self, position: Float[Array, " dim"]) -> tuple[Parameters, Float[Array, " sample"]]:
        """The parameters at a position, and the concentrations that they give (Eq. 29)."""
        count = len(self.free_names)
        scalars, shape, shift = jnp.split(position, [count, count + self.release.shape_size])
        free = jax.lax.erfc(-scalars / math.sqrt(2)) / 2
        levels = dict.fromkeys(self.priors, jnp.zeros(())) | dict(
            zip(self.free_names, free, strict=True)
        )
        parameters = self.release.parameters(self.priors, levels)
        if shape.size:
            parameters["shape"] = shape
        apparent = parameters
        if self.misplacement and shift.size:
            apparent = self.misplacement.apparent_source(
                self.priors, self.release, parameters, shift
            )
        response, factor = self._response(apparent), self._factor(parameters)
        if shift.size:  # The amount is kept, so a rate changes with the duration.
            response *= 10 ** (apparent[self.strengths[0]] - parameters[self.strengths[0]])
        for name, own in self._measures if self.centred else ():
            prior = self.priors[name]
            fitted = self._fitted_log10_strength(response, self.samples.detected & own)
            turn = prior.cdf(fitted - jnp.log10(factor)) - 0.5
            parameters[name] = prior.quantile((levels[name] + turn) % 1)
        return self._with_derived(parameters), self._strength(parameters) * (factor * response)

    def draw_parameters(self, key: PRNGKeyArray, position: Float[Array, " dim"]) -> Parameters:
        """The parameters as they are reported: of the true source, not the apparent one."""
        parameters, _ = self.source(position)
        if self.misplacement is None or self.misplacement.bounds is not None:
            return parameters
        return self.misplacement.true_source(key, self.priors, self.release, parameters)

    def log_prior_density(self, position: Float[Array, " dim"]) -> Scalar:
        """Where a MAP is sought: in the parameters' own units, and the errors' in logarithms.

        Eq. 13's factor is left out, since it has no bound as the start nears the prior's end.
        """
        own = {name: prior for name, prior in self.priors.items() if name not in ERROR_PARAMETERS}
        normal = self.is_error | (np.arange(self.dim) >= len(self.free_names))
        density = independent_density(own, self.source(position)[0])
        return jnp.log(density) - (normal * position**2).sum() / 2

    def _completed(self, parameters: Mapping[str, ArrayLike]) -> Parameters:
        if missing := [name for name in self.free_names if name not in parameters]:
            raise ValueError(f"The parameters lack {missing}. Give all of {self.free_names}.")
        known = {name: prior.quantile(jnp.zeros(())) for name, prior in self.priors.items()}
        values = known | {name: jnp.asarray(value, float) for name, value in parameters.items()}
        if "duration_h" in values:
            values["stop_h"] = values["start_h"] + values["duration_h"]
        return self._with_derived(values)

    def _with_derived(self, parameters: Parameters) -> Parameters:
        if self.nuclides:
            total = sum(10 ** parameters[name] for name in self.strengths)
            parameters = parameters | {self.release.strength: jnp.log10(total)}
        return parameters | self.release.derived(parameters)

    def _response(self, parameters: Parameters) -> Float[Array, " sample"]:
        site = (parameters.get("lon", jnp.zeros(())), parameters.get("lat", jnp.zeros(())))
        return self.release.response(self.sensitivity, site, parameters)

    def _factor(self, parameters: Parameters) -> Scalar:
        return self.unit_factor * parameters.get("model_bias", 1.0)

    def _strength(self, parameters: Parameters) -> Array:
        """Of each sample's nuclide."""
        strength = jnp.zeros(())
        for name, own in self._measures:
            strength = jnp.where(own, 10 ** parameters[name], strength)
        return strength

    @property
    def _measures(self) -> list[tuple[str, Array | bool]]:
        """Each strength, and the samples that measure it."""
        measures = self.nuclides.measures if self.nuclides else [True]
        return list(zip(self.strengths, measures, strict=True))

    def _log_likelihood(self, parameters: Parameters, concentration: Array) -> Scalar:
        of_samples = self.log_terms(parameters, concentration).sum()
        return sum((term(parameters) for term in self.terms), of_samples)

    def _fitted_log10_strength(
        self, response: Float[Array, " sample"], detected: Bool[Array, " sample"]
    ) -> Scalar:
        """Least squares on the square roots of the ratios, which no single miss can rule."""
        values = self.samples.value / self.samples.value.max()
        ratio = response * (10.0**_LOG10_RESCALE / values) + 1e-18
        roots = jnp.where(detected, jnp.sqrt(ratio), 0).sum() + 1e-18
        total = jnp.where(detected, ratio, 0).sum() + 1e-18
        return 2 * jnp.log10(roots / total) + jnp.log10(self.samples.value.max()) + _LOG10_RESCALE
