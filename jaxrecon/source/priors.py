"""Priors of single parameters, each given by its quantile function (Yee, Eqs 10 to 14)."""

from typing import Protocol, runtime_checkable

import equinox as eqx
import jax.numpy as jnp
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Float, Scalar


@runtime_checkable
class Marginal(Protocol):
    """The prior of one parameter, as a pytree."""

    def quantile(self, level: Scalar) -> Scalar: ...

    def cdf(self, value: Scalar) -> Scalar: ...


class Uniform(eqx.Module):
    """Also the Jeffreys prior of Eq. 14, when the parameter is a logarithm."""

    low: Scalar | float
    high: Scalar | float

    def quantile(self, level: Scalar) -> Scalar:
        return self.low + level * (self.high - self.low)

    def cdf(self, value: Scalar) -> Scalar:
        return jnp.clip((value - self.low) / (self.high - self.low), 0, 1)


class Latitude(eqx.Module):
    """Degrees of latitude, uniform in area."""

    low: Scalar
    high: Scalar

    def quantile(self, level: Scalar) -> Scalar:
        return jnp.degrees(jnp.arcsin(self._sine.quantile(level)))

    def cdf(self, value: Scalar) -> Scalar:
        return self._sine.cdf(jnp.sin(jnp.radians(jnp.clip(value, -90, 90))))

    @property
    def _sine(self) -> Uniform:
        return Uniform(jnp.sin(jnp.radians(self.low)), jnp.sin(jnp.radians(self.high)))


class LogNormal(eqx.Module):
    """`sigma` is the standard deviation of the natural logarithm."""

    median: Scalar | float
    sigma: Scalar | float

    def quantile(self, level: Scalar) -> Scalar:
        return self.median * jnp.exp(self.sigma * ndtri(jnp.clip(level, 1e-30, 1 - 1e-7)))

    def cdf(self, value: Scalar) -> Scalar:
        return ndtr(jnp.log(value / self.median) / self.sigma)


class Tabulated(eqx.Module):
    """Any distribution, by its CDF at ascending knots."""

    knots: Float[Array, " knot"]
    levels: Float[Array, " knot"]

    def quantile(self, level: Scalar) -> Scalar:
        return jnp.interp(level, self.levels, self.knots)

    def cdf(self, value: Scalar) -> Scalar:
        return jnp.interp(value, self.knots, self.levels)


class Fixed(eqx.Module):
    """A known value, which takes no coordinate."""

    value: Scalar

    def quantile(self, level: Scalar) -> Scalar:
        return self.value

    def cdf(self, value: Scalar) -> Scalar:
        return jnp.where(value < self.value, 0.0, 1.0)


class AtLeast(eqx.Module):
    """A prior, cut to the values from `low`."""

    whole: Marginal
    low: Scalar

    def quantile(self, level: Scalar) -> Scalar:
        below = self.whole.cdf(self.low)
        return self.whole.quantile(below + level * (1 - below))

    def cdf(self, value: Scalar) -> Scalar:
        below = self.whole.cdf(self.low)
        return jnp.maximum(self.whole.cdf(value) - below, 0) / (1 - below)


def is_free(prior: Marginal) -> bool:
    return not isinstance(prior, Fixed)
