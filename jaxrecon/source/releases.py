"""Point releases (Yee, Eq. 9). Times are hours from the start of the prior."""

from collections.abc import Collection
from typing import ClassVar, TypeAlias

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from jaxrecon.source.priors import Marginal
from jaxrecon.source.sensitivity import Sensitivity

Parameters: TypeAlias = dict[str, Scalar]
Priors: TypeAlias = dict[str, Marginal]


class InstantRelease(eqx.Module):
    """`log10_amount` released at `start_h`."""

    strength: ClassVar[str] = "log10_amount"

    def parameters(self, priors: Priors, levels: Parameters) -> Parameters:
        """The parameters at the given quantile levels of their priors."""
        return {name: prior.quantile(levels[name]) for name, prior in priors.items()}

    def response(
        self, sensitivity: Sensitivity, site: tuple[Scalar, Scalar], parameters: Parameters
    ) -> Float[Array, " sample"]:
        """Concentrations for a unit strength."""
        return sensitivity.at(site, parameters["start_h"])

    def prior_mass(self, priors: Priors, parameters: Parameters) -> Scalar:
        """What divides the product of the priors' densities, to give the joint density."""
        return jnp.ones(())

    def movable_times(self, free: Collection[str]) -> tuple[str, ...]:
        """The times that `retimed` can change without changing a known parameter."""
        return ("start_h",) if "start_h" in free else ()

    def retimed(self, parameters: Parameters, name: str, hour: Scalar) -> Parameters:
        """The changes that put one of the times at `hour` and keep the amount."""
        return {name: hour}


class ConstantRelease(eqx.Module):
    """`log10_rate` a second, from `start_h` for `duration_h`, ending by `latest_stop_h`."""

    strength: ClassVar[str] = "log10_rate"
    latest_stop_h: Scalar

    def parameters(self, priors: Priors, levels: Parameters) -> Parameters:
        """The duration's prior is cut to the time that remains; if uniform, that is Eq. 13."""
        values = InstantRelease().parameters(priors, levels)
        prior, remaining = priors["duration_h"], self.latest_stop_h - values["start_h"]
        duration = prior.quantile(levels["duration_h"] * prior.cdf(remaining))
        duration = jnp.maximum(jnp.minimum(duration, remaining), 1e-9)
        return values | {
            "duration_h": duration,
            "stop_h": values["start_h"] + duration,
            "log10_amount": values["log10_rate"] + jnp.log10(3600 * duration),
        }

    def response(
        self, sensitivity: Sensitivity, site: tuple[Scalar, Scalar], parameters: Parameters
    ) -> Float[Array, " sample"]:
        return 3600 * sensitivity.integral(site, parameters["start_h"], parameters["duration_h"])

    def prior_mass(self, priors: Priors, parameters: Parameters) -> Scalar:
        mass = priors["duration_h"].cdf(self.latest_stop_h - parameters["start_h"])
        return jnp.where(parameters["stop_h"] <= self.latest_stop_h, mass, jnp.inf)

    def movable_times(self, free: Collection[str]) -> tuple[str, ...]:
        return ("start_h", "stop_h") if {"start_h", "duration_h", "log10_rate"} <= set(free) else ()

    def retimed(self, parameters: Parameters, name: str, hour: Scalar) -> Parameters:
        moved = parameters | {name: hour}
        duration = moved["stop_h"] - moved["start_h"]
        log10_rate = parameters["log10_amount"] - jnp.log10(3600 * jnp.maximum(duration, 1e-9))
        return {name: hour, "duration_h": duration, "log10_rate": log10_rate}


Release: TypeAlias = InstantRelease | ConstantRelease
