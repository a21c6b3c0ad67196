"""Binomial and beta draws for whole arrays, which stay right in float32 at huge parameters.

Both are exact up to rounding. Logarithms of factorials and powers are arranged so that their large
parts cancel on paper, which `jax.random.binomial` does not do.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrecon.sampling.xla import fence

SMALL_MEAN = 10  # Hörmann's envelope holds from here up.


def stirling_error(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """ln Gamma(x) - (x - 1/2) ln x + x - ln(2 pi) / 2; within 3e-4 at x = 1 and 1e-9 from 7 up."""
    r = 1 / x
    return r * (1 / 12 - r * r * (1 / 360 - r * r / 1260))


def _first_accepted(
    key: PRNGKeyArray,
    propose: Callable[[Array], Array],
    wanted: Bool[Array, "*shape"],
    dtype: jnp.dtype,
) -> Float[Array, "*shape"]:
    """Rejection sampling. `propose` maps two uniforms to a draw, or to -inf to reject it."""

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        turn, draw = carry
        uniforms = fence(jr.uniform(fence(jr.fold_in(key, turn)), (2, *wanted.shape), dtype))
        return turn + 1, jnp.where(draw == -jnp.inf, propose(uniforms), draw)

    def pending(carry: tuple[Array, Array]) -> Array:
        # Valid parameters never reach the limit: it keeps NaN from hanging the loop.
        return (carry[1] == -jnp.inf).any() & (carry[0] < 100)

    start = jnp.where(wanted, -jnp.inf, 0).astype(dtype)
    return jax.lax.while_loop(pending, attempt, (jnp.int32(0), start))[1]


def _by_inversion(uniform: Array, n: Array, p: Array) -> Array:
    """Walk up the distribution function, as far as the uniform's precision can reach."""
    precision = jnp.finfo(p.dtype)
    odds, mass, draw = p / (1 - p), jnp.exp(n * jnp.log1p(-p)), jnp.zeros_like(p)
    for k in range(32 if precision.bits == 32 else 48):
        uniform -= mass
        mass *= (n - k) * odds * (1 / (k + 1))
        # Rounding can leave the total short of the uniform; stop where the masses run out.
        draw += jnp.where((uniform >= 0) & (mass > precision.eps / 16), 1, 0)
    return draw


def _from_mode(key: PRNGKeyArray, n: Array, p: Array, mode: Array, wanted: Array) -> Array:
    """The draw minus the mode, by the transformed rejection (BTRS) of Hörmann (1993)."""
    sd = jnp.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * sd
    a = -0.0873 + 0.0248 * b + 0.01 * p
    centre, height = (n * p - mode) + 0.5, (2.83 + 5.1 / b) * sd
    below, above = mode + 1, n - mode + 1
    slope = jnp.log(p * above / ((1 - p) * below))
    at_mode = stirling_error(below) + stirling_error(above)

    def propose(uniforms: Array) -> Array:
        u = uniforms[0] - 0.5
        inverse = 1 / (0.5 - jnp.abs(u))
        step = jnp.floor((2 * a * inverse + b) * u + centre)
        left, right = below + step, above - step
        log_mass = (
            step * slope
            - (left - 0.5) * jnp.log1p(step / below)
            - (right - 0.5) * jnp.log1p(-step / above)
            + (at_mode - stirling_error(left) - stirling_error(right))
        )
        under = jnp.log(uniforms[1] * height / (a * inverse**2 + b)) <= log_mass
        return jnp.where(under & (left >= 1) & (right >= 1), step, -jnp.inf)

    return _first_accepted(key, propose, wanted, p.dtype)


def binomial(
    key: PRNGKeyArray,
    count: Int[Array, "*shape"],
    weight: Float[Array, "*shape"],
    other: Float[Array, "*shape"],
) -> Int[Array, "*shape"]:
    """Draw Binomial(count, weight / (weight + other)); zero where `weight` is zero.

    Two weights keep a probability near 1 as precise as one near 0.
    """
    small_key, large_key = fence(jr.split(key))
    total = weight + other
    p = jnp.minimum(weight, other) / jnp.where(total > 0, total, 1)
    n = count.astype(p.dtype)
    large, mode = n * p >= SMALL_MEAN, jnp.floor(n * p + p)
    small = _by_inversion(jr.uniform(small_key, p.shape, p.dtype), n, p)
    step = _from_mode(large_key, n, p, mode, large)
    # Added as integers: above 2^24 float32 has no odd numbers.
    draw = jnp.where(large, mode, small).astype(count.dtype) + step.astype(count.dtype)
    return fence(jnp.where(weight > other, count - draw, draw))


def log_beta(key: PRNGKeyArray, shapes: Float[Array, " 2 *shape"]) -> Float[Array, " 2 *shape"]:
    """ln V and ln(1 - V) for V ~ Beta(shapes[0], shapes[1]). A shape of zero gets -inf.

    V is a ratio of gamma draws, each d (1 + y)^3 by the method of Marsaglia and Tsang (2000).
    """
    gamma_key, boost_key = fence(jr.split(key))
    boosted = shapes < 1  # Gamma(a) is Gamma(a + 1) U^(1 / a).
    d = jnp.where(boosted, shapes + 1, shapes) - 1 / 3
    scale = jax.lax.rsqrt(4.5 * d)

    def propose(uniforms: Array) -> Array:
        y = scale * jax.lax.erf_inv(2 * uniforms[0] - 1 + jnp.finfo(d.dtype).eps)
        log_root = jnp.log1p(y)
        series = -(y**4) * (1 / 4 - y * (1 / 5 - y * (1 / 6 - y * (1 / 7 - y / 8))))
        excess = jnp.where(jnp.abs(y) < 0.05, series, log_root - y * (1 - y * (1 / 2 - y / 3)))
        return jnp.where((y > -1) & (jnp.log(uniforms[1]) < 3 * d * excess), log_root, -jnp.inf)

    logs = 3 * _first_accepted(gamma_key, propose, shapes > 0, d.dtype)
    boost = jr.exponential(boost_key, d.shape, d.dtype) / jnp.maximum(shapes, 1e-30)
    logs = fence(logs - jnp.where(boosted, boost, 0))
    logit = jnp.log(d[0] / d[1]) + (logs[0] - logs[1])
    logit = jnp.where(shapes[::-1] > 0, jnp.stack([logit, -logit]), jnp.inf)
    return fence(jnp.where(shapes > 0, jax.nn.log_sigmoid(fence(logit)), -jnp.inf))
