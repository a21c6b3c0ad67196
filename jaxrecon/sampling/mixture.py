"""A mixture of Student-t distributions, and its fit to weighted points."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, PRNGKeyArray, Scalar, ScalarLike

from jaxrecon.sampling.bits import category, draw_bits, level
from jaxrecon.sampling.xla import einsum, fence

DEGREES_OF_FREEDOM = 4  # Even, so that a chi-squared draw needs no rejection loop.
PRIOR_SCALE = 0.8  # At which a component is close to the standard normal.
_UNROLLED_DIMS = 10  # Up to here, written-out sums beat a matrix product and stay exact.
_NUM_EM_STEPS = 6


class Mixture(NamedTuple):
    """The component axis is last, where it is vectorised."""

    log_share: Float[Array, " component"]
    mean: Float[Array, "dim component"]
    factor: Float[Array, "dim dim component"]  # Lower Cholesky factor of the scale matrix.
    whitener: Float[Array, "dim dim component"]  # Its inverse.

    def sample(self, key: PRNGKeyArray, num_draws: int) -> Float[Array, "draw dim"]:
        dim, half = len(self.mean), DEGREES_OF_FREEDOM // 2
        # Draws are on the last axis, where a CPU vectorises them.
        lots, levels = map(level, draw_bits(key, (1 + half, num_draws), (dim, num_draws)))
        radius = jax.lax.rsqrt(-jnp.log(math.prod(lots[1:])) / (2 * half))
        white = radius[None] * jax.lax.erf_inv(2 * levels - 1)
        chosen, white = fence((category(jnp.exp(self.log_share), lots[0]), white))

        def own(table: Array) -> Array:
            return table.at[..., chosen].get(mode="promise_in_bounds", wrap_negative_indices=False)

        if dim > _UNROLLED_DIMS:
            offsets = einsum("ijk,jn->kin", self.factor, white)
            return own(self.mean).T + offsets[chosen, :, jnp.arange(num_draws)]
        rows = [sum(own(self.factor[i, j]) * white[j] for j in range(i + 1)) for i in range(dim)]
        return own(self.mean).T + jnp.stack(rows, 1)

    def log_density(self, position: Float[Array, " dim"]) -> Scalar:
        return jax.nn.logsumexp(self.log_terms(position))

    def log_terms(self, position: Float[Array, " dim"]) -> Float[Array, " component"]:
        """The log of each component's share times its density."""
        dim, nu = position.size, DEGREES_OF_FREEDOM
        if dim <= _UNROLLED_DIMS:
            offset = [position[j] - self.mean[j] for j in range(dim)]
            rows = (sum(self.whitener[i, j] * offset[j] for j in range(i + 1)) for i in range(dim))
            square = sum(row**2 for row in rows)
        else:
            offset = position[:, None] - self.mean
            square = (einsum("ijk,jk->ik", self.whitener, offset) ** 2).sum(0)
        constant = (
            math.lgamma((nu + dim) / 2) - math.lgamma(nu / 2) - dim / 2 * math.log(nu * math.pi)
        )
        log_peak = self.log_share + constant + jnp.log(jnp.diagonal(self.whitener)).sum(-1)
        # Selecting also keeps XLA from splitting this sum into one pass over memory for each term.
        alive = self.log_share > -jnp.inf
        return jnp.where(alive, log_peak - (nu + dim) / 2 * jnp.log(1 + square / nu), -jnp.inf)

    def widened(self, factor: ScalarLike) -> "Mixture":
        return self._replace(factor=self.factor * factor, whitener=self.whitener / factor)


def fit_mixture(
    key: PRNGKeyArray,
    points: Float[Array, "point dim"],
    num_distinct: ScalarLike,
    num_components: int,
) -> Mixture:
    """Fit equal-weight points, worth `num_distinct` independent ones, by damped EM.

    Each covariance moves towards its points' scatter only as far as their number warrants, so a
    component on a few stray points stays broad and explores around them.
    """
    num_points, dim = points.shape
    centre, spread = points.mean(0, keepdims=True), points.std(0, keepdims=True)
    spread = jnp.maximum(spread, 1e-6 * jnp.abs(centre) + 1e-30)
    points = (points - centre) / spread
    with_ones = jnp.concatenate([jnp.ones((1, num_points)), points.T])
    identity = jnp.eye(dim)[None]

    def build(share: Array, mean: Array, covariance: Array) -> Mixture:
        floor = 1e-5 * jnp.diagonal(covariance, axis1=1, axis2=2)[:, None] + 1e-12
        factor = jnp.linalg.cholesky(covariance + floor * identity)
        whitener = solve_triangular(factor, jnp.broadcast_to(identity, factor.shape), lower=True)
        return Mixture(
            jnp.log(share), mean.T, jnp.moveaxis(factor, 0, -1), jnp.moveaxis(whitener, 0, -1)
        )

    def em_step(carry: tuple[Array, Array, Array], _: None) -> tuple[tuple, None]:
        old_mean, old_covariance = carry[1:]
        log_terms = jax.vmap(build(*carry).log_terms, in_axes=1, out_axes=1)(with_ones[1:])
        membership = jax.nn.softmax(log_terms, axis=0)
        count = membership.sum(1) + 1e-3
        # About the old mean, since raw second moments of a narrow component cancel in float32.
        weighted = membership[:, None] * (with_ones[None, 1:] - old_mean[:, :, None])
        moments = einsum("kin,jn->kij", weighted, with_ones)
        moments /= count[:, None, None]
        shift = moments[:, :, 0]
        scatter = moments[:, :, 1:] - shift[:, :, None] * (old_mean + shift)[:, None]
        support = count * num_distinct / num_points
        trust = (support / (support + dim + 2))[:, None, None]
        covariance = trust * scatter + (1 - trust) * old_covariance
        # Rounding can leave the scatter of a very thin component short of positive definite.
        valid = jnp.isfinite(jnp.linalg.cholesky(covariance)).all((1, 2), keepdims=True)
        covariance = jnp.where(valid, covariance, old_covariance)
        return (count / count.sum(), old_mean + shift, covariance), None

    mean, square_gap = _spread_centres(key, points, num_components)
    share = jnp.full(num_components, 1 / num_components)
    start = (share, mean, (square_gap / (2 * dim))[:, None, None] * identity)
    fit = build(*jax.lax.scan(em_step, start, length=_NUM_EM_STEPS)[0])
    return Mixture(
        fit.log_share,
        centre.T + spread.T * fit.mean,
        spread.T[:, :, None] * fit.factor,
        fit.whitener / spread[:, :, None],
    )


def _spread_centres(
    key: PRNGKeyArray, points: Float[Array, "point dim"], count: int
) -> tuple[Float[Array, "component dim"], Float[Array, " component"]]:
    """Seeds that favour points far from earlier seeds, and the squared gap to the nearest other."""
    dim = points.shape[1]
    columns = points.T

    def add(nearest: Array, lot: Array) -> tuple[Array, Array]:
        # The plain distance, not its square, leaves enough seeds for the dense regions.
        cumulative = jnp.cumsum(jnp.sqrt(nearest))
        seed = points[(cumulative < lot * cumulative[-1]).sum()]
        return jnp.minimum(nearest, ((columns - seed[:, None]) ** 2).sum(0)), seed

    far = jnp.full(len(points), 100.0 * dim)
    seeds = jax.lax.scan(add, far, jr.uniform(key, (count,)))[1]
    square = ((seeds[:, None] - seeds[None]) ** 2).sum(-1)
    return seeds, jnp.where(square > 0, square, 2.0 * dim).min(1)
