"""Priors that the samplers can start from."""

from typing import Any, Protocol, runtime_checkable

import equinox as eqx
import jax.numpy as jnp
import jax.random as jr
from jax.scipy.stats import norm
from jaxtyping import Array, Float, PRNGKeyArray, Scalar

from jaxrecon.sampling.xla import fence


@runtime_checkable
class Prior(Protocol):
    """A normalised distribution over vectors, as a pytree."""

    def sample(self, key: PRNGKeyArray, num_draws: int) -> Float[Array, "draw dim"]: ...

    def log_density(self, position: Float[Array, " dim"]) -> Scalar:
        """The log density, which is -inf outside the support."""
        ...


class StandardNormal(eqx.Module):
    """Independent N(0, 1) coordinates."""

    dim: int = eqx.field(static=True)

    def sample(self, key: PRNGKeyArray, num_draws: int) -> Float[Array, "draw dim"]:
        return fence(jr.normal(key, (self.dim, num_draws))).T  # A CPU vectorises the last axis.

    def log_density(self, position: Float[Array, " dim"]) -> Scalar:
        return norm.logpdf(position).sum()


class Box(eqx.Module):
    """The uniform distribution between two corners."""

    low: Float[Array, " dim"] = eqx.field(converter=lambda corner: jnp.asarray(corner, float))
    high: Float[Array, " dim"] = eqx.field(converter=lambda corner: jnp.asarray(corner, float))

    def sample(self, key: PRNGKeyArray, num_draws: int) -> Float[Array, "draw dim"]:
        return jr.uniform(key, (num_draws, self.low.size), minval=self.low, maxval=self.high)

    def log_density(self, position: Float[Array, " dim"]) -> Scalar:
        inside = ((position >= self.low) & (position <= self.high)).all()
        return jnp.where(inside, -jnp.log(self.high - self.low).sum(), -jnp.inf)


class NumPyroPrior(eqx.Module):
    """A NumPyro distribution, with its batch and event axes flattened into one vector."""

    distribution: Any

    def sample(self, key: PRNGKeyArray, num_draws: int) -> Float[Array, "draw dim"]:
        return self.distribution.sample(key, (num_draws,)).reshape(num_draws, -1)

    def log_density(self, position: Float[Array, " dim"]) -> Scalar:
        # Without validation, NumPyro's log_prob can be finite outside the support.
        value = position.reshape(self.distribution.shape())
        inside = jnp.all(self.distribution.support(value))
        return jnp.where(inside, self.distribution.log_prob(value).sum(), -jnp.inf)
