"""Convergence of chains, and likelihoods that fail."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, ScalarLike

from jaxrecon.sampling.weights import AnyArray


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


def r_hat_from_moments(mean: AnyArray, variance: AnyArray, num_draws: ScalarLike) -> AnyArray:
    """Gelman and Rubin's R-hat from (chain, dim) means and unbiased variances; inf if stuck."""
    xp, within, between = mean.__array_namespace__(), variance.mean(0), mean.var(0, ddof=1)
    ratio = (num_draws - 1) / num_draws + between / xp.where(within > 0, within, 1)
    return xp.where(within > 0, xp.sqrt(ratio), xp.inf)


def r_hat(draws: AnyArray) -> AnyArray:
    """Split R-hat of (chain, draw, dim). Each chain counts as two, so that a common drift shows."""
    halves = _halves(draws)
    return r_hat_from_moments(halves.mean(1), halves.var(1, ddof=1), halves.shape[1])


def effective_sample_size(draws: AnyArray) -> AnyArray:
    """Of (chain, draw, dim), pooled over split chains, by Geyer's initial positive sequence."""
    xp, halves = draws.__array_namespace__(), _halves(draws)
    num_chains, size, _ = halves.shape
    mean = halves.mean(1, keepdims=True)
    power = (abs(xp.fft.rfft(halves - mean, n=2 * size, axis=1)) ** 2).mean(0)
    covariance = xp.fft.irfft(power, axis=0)[: size - size % 2] / size
    variance = covariance[:1] + mean.var(0, ddof=1)
    correlation = 1 - (covariance[:1] - covariance) / xp.where(variance > 0, variance, xp.inf)
    pairs = correlation[::2] + correlation[1::2]
    time = 2 * xp.where(xp.cumsum(pairs <= 0, axis=0) == 0, pairs, 0).sum(0) - 1
    return num_chains * size / xp.maximum(time, 0.5)


def _halves(draws: AnyArray) -> AnyArray:
    half = draws.shape[1] // 2
    return draws.__array_namespace__().concat([draws[:, :half], draws[:, -half:]])
