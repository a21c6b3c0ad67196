"""Standard hard targets for samplers, with answers that no sampler produced."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm
from jaxtyping import Array
from scipy import special, stats

from jaxrecon.sampling import Box, Prior, StandardNormal
from jaxrecon.sampling.xla import einsum


class Target(NamedTuple):
    """`region` numbers the region of each of (point, dim), and `masses` has their probabilities."""

    prior: Prior
    log_likelihood: Callable[[Array], Array]
    log_evidence: float
    region: Callable[[np.ndarray], np.ndarray]
    masses: np.ndarray


def two_modes(dim: int = 4) -> Target:
    """Masses 0.8 and 0.2; the smaller mode is ten times narrower."""
    masses, centres, widths = np.array([0.8, 0.2]), np.array([-4.0, 5.0]), np.array([1.0, 0.1])

    def log_likelihood(x: Array) -> Array:
        each = norm.logpdf(x[None], centres[:, None], widths[:, None]).sum(1)
        return logsumexp(each + np.log(masses))

    prior = Box(np.full(dim, -10.0), np.full(dim, 10.0))
    return Target(prior, log_likelihood, -dim * np.log(20), lambda x: x.mean(1) > 2, masses)


def banana() -> Target:
    """A thin parabola, split into its two arms and its middle."""

    def log_likelihood(x: Array) -> Array:
        return norm.logpdf(x[0], 0, 2) + norm.logpdf(x[1], x[0] ** 2, 0.1)

    masses = np.diff(special.ndtr([-np.inf, -1, 1, np.inf]))
    prior = Box([-12, -5], [12, 150])
    return Target(
        prior, log_likelihood, -np.log(24 * 155), lambda x: np.digitize(x[:, 0], [-2, 2]), masses
    )


def egg_box() -> Target:
    """Eighteen modes, some cut by the prior's edges (Feroz, Hobson and Bridges, 2009)."""

    def log_likelihood(x: Array) -> Array:
        return (2 + jnp.cos(x[0] / 2) * jnp.cos(x[1] / 2)) ** 5

    def region(x: np.ndarray) -> np.ndarray:
        return np.rint(x / (2 * np.pi)).astype(int) @ [6, 1]

    nodes = (np.arange(1000) + 0.5) * np.pi / 100
    grid = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2)
    likelihood = np.exp((2 + np.cos(grid / 2).prod(1)) ** 5)
    masses = np.bincount(region(grid), likelihood) / likelihood.sum()
    prior = Box([0, 0], [10 * np.pi, 10 * np.pi])
    return Target(prior, log_likelihood, np.log(likelihood.mean()), region, masses)


def correlated_gaussian(dim: int = 30) -> Target:
    """Neighbouring coordinates correlate at 0.9; split at the first one's posterior quartiles."""
    index = np.arange(dim)
    sd, centre = np.geomspace(0.03, 0.3, dim), np.cos(index)
    covariance = np.outer(sd, sd) * 0.9 ** abs(index[:, None] - index)
    whitener = np.linalg.inv(np.linalg.cholesky(covariance))
    log_scale = np.log(whitener.diagonal()).sum()
    total = covariance + np.eye(dim)
    mean, variance = np.linalg.solve(total, centre)[0], np.linalg.solve(total, covariance)[0, 0]
    quartiles = mean + np.sqrt(variance) * special.ndtri([0.25, 0.5, 0.75])
    return Target(
        StandardNormal(dim),
        lambda x: norm.logpdf(einsum("ij,j->i", whitener, x - centre)).sum() + log_scale,
        float(stats.multivariate_normal.logpdf(centre, cov=total)),  # pyright: ignore[reportArgumentType]
        lambda x: np.digitize(x[:, 0], quartiles),
        np.full(4, 0.25),
    )


HARD_TARGETS = {make.__name__: make for make in (two_modes, banana, egg_box, correlated_gaussian)}
