"""Convergence of chains, and likelihoods that fail."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, ScalarLike


class Fault(NamedTuple):
    """How often a log density was NaN or +inf, and one place where it was."""

    total: Int[Array, ""]
    position: Float[Array, " dim"]

    @staticmethod
    def among(positions: Float[Array, "point dim"], failed: Bool[Array, " point"]) -> "Fault":
        return Fault(failed.sum(), positions[failed.argmax()])

    def merge(self, other: "Fault") -> "Fault":
        position = jnp.where(self.total > 0, self.position, other.position)
        return Fault(self.total + other.total, position)


def is_invalid(log_density: Float[Array, "*shape"]) -> Bool[Array, "*shape"]:
    return ~(log_density < jnp.inf)


def r_hat_from_moments(
    mean: Float[Array, "chain dim"], variance: Float[Array, "chain dim"], num_draws: ScalarLike
) -> Float[Array, " dim"]:
    """Gelman and Rubin's R-hat from each chain's mean and unbiased variance; inf if none moved."""
    within, between = variance.mean(0), mean.var(0, ddof=1)
    return jnp.where(within > 0, jnp.sqrt((num_draws - 1) / num_draws + between / within), jnp.inf)


def r_hat(draws: Float[Array, "chain draw dim"]) -> Float[Array, " dim"]:
    """Split R-hat: each chain counts as two halves, so that a common drift shows too."""
    half = draws.shape[1] // 2
    halves = jnp.concatenate([draws[:, :half], draws[:, -half:]])
    return r_hat_from_moments(halves.mean(1), halves.var(1, ddof=1), half)
