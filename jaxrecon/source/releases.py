"""Point releases (Yee, Eq. 9). Times are hours from the start of the prior."""

import math
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from jaxrecon.source.priors import Marginal, is_free
from jaxrecon.source.sensitivity import LookUp, Site

type Parameters = dict[str, Float[Array, "..."]]
type Priors = dict[str, Marginal]


def independent_density(priors: Priors, parameters: Parameters) -> Scalar:
    """The product of the free parameters' own densities."""
    each = (jax.grad(own.cdf)(parameters[name]) for name, own in priors.items() if is_free(own))
    return math.prod(each, start=jnp.ones(()))


class Release(eqx.Module):
    """How an amount is let out over time. A new model needs `response`, and usually `priors`.

    Every release has `start_h`, and `log10_amount` as its strength unless it names another.
    """

    strength: ClassVar[str] = "log10_amount"
    lasting: ClassVar[bool] = True  # Whether to store the fields for `integral` rather than `at`.

    def priors(self) -> Priors:
        """Of the release's own parameters."""
        return {}

    def response(
        self, sensitivity: LookUp, site: Site, parameters: Parameters
    ) -> Float[Array, " sample"]:
        """Concentrations for a unit strength."""
        raise NotImplementedError

    @property
    def shape_size(self) -> int:
        """The length of the parameter `shape`, a vector whose prior is N(0, I)."""
        return 0

    def parameters(self, priors: Priors, levels: Parameters) -> Parameters:
        """The parameters at the given quantile levels of their priors."""
        return {name: prior.quantile(levels[name]) for name, prior in priors.items()}

    def derived(self, parameters: Parameters) -> Parameters:
        """What else is reported, once the strength is known."""
        return {}

    def prior_density(self, priors: Priors, parameters: Parameters) -> Scalar:
        """The joint density of the free parameters."""
        return independent_density(priors, parameters)

    def movable_times(self, priors: Priors) -> tuple[str, ...]:
        """The times that `retimed` can change without changing a known parameter."""
        return ("start_h",) if is_free(priors["start_h"]) else ()

    def retimed(self, parameters: Parameters, name: str, hour: Scalar) -> Parameters:
        """The changes that put one of the times at `hour` and keep the amount."""
        return {name: hour}


class InstantRelease(Release):
    """`log10_amount` released at `start_h`."""

    lasting: ClassVar[bool] = False

    def response(
        self, sensitivity: LookUp, site: Site, parameters: Parameters
    ) -> Float[Array, " sample"]:
        return sensitivity.at(site, parameters["start_h"])


class LastingRelease(Release):
    """From `start_h` for `duration_h`, ending by `latest_stop_h`."""

    latest_stop_h: Scalar

    def parameters(self, priors: Priors, levels: Parameters) -> Parameters:
        """The duration's prior is cut to the time that remains; if uniform, that is Eq. 13."""
        values = super().parameters(priors, levels)
        prior, remaining = priors["duration_h"], self.latest_stop_h - values["start_h"]
        duration = prior.quantile(levels["duration_h"] * prior.cdf(remaining))
        duration = jnp.maximum(jnp.minimum(duration, remaining), 1e-9)
        return values | {"duration_h": duration, "stop_h": values["start_h"] + duration}

    def prior_density(self, priors: Priors, parameters: Parameters) -> Scalar:
        mass = priors["duration_h"].cdf(self.latest_stop_h - parameters["start_h"])
        mass = jnp.where(parameters["stop_h"] <= self.latest_stop_h, mass, jnp.inf)
        return independent_density(priors, parameters) / mass

    def movable_times(self, priors: Priors) -> tuple[str, ...]:
        moved = [name for name in priors if name.startswith(("start_h", "duration", "log10_rate"))]
        return ("start_h", "stop_h") if all(is_free(priors[name]) for name in moved) else ()

    def retimed(self, parameters: Parameters, name: str, hour: Scalar) -> Parameters:
        moved = parameters | {name: hour}
        duration = moved["stop_h"] - moved["start_h"]
        faster = jnp.log10(parameters["duration_h"] / jnp.maximum(duration, 1e-9))
        rates = {key: moved[key] + faster for key in moved if key.startswith("log10_rate")}
        return {name: hour, "duration_h": duration} | rates


class ConstantRelease(LastingRelease):
    """`log10_rate` a second."""

    strength: ClassVar[str] = "log10_rate"

    def response(
        self, sensitivity: LookUp, site: Site, parameters: Parameters
    ) -> Float[Array, " sample"]:
        return 3600 * sensitivity.integral(site, parameters["start_h"], parameters["duration_h"])

    def derived(self, parameters: Parameters) -> Parameters:
        seconds = jnp.log10(3600 * parameters["duration_h"])
        return {
            name.replace("rate", "amount", 1): value + seconds
            for name, value in parameters.items()
            if name.startswith("log10_rate")
        }
