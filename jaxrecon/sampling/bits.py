"""Variates from random bits. Drawing a step's bits at once costs far less than a key for each."""

import math

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt32

from jaxrecon.sampling.xla import fence


def draw_bits(key: PRNGKeyArray, *shapes: tuple[int, ...]) -> list[UInt32[Array, "..."]]:
    ends = np.cumsum([math.prod(shape) for shape in shapes])

    def draw(key: PRNGKeyArray) -> Array:
        return jr.bits(key, (int(ends[-1]),), jnp.uint32)

    def on_cpu(key: PRNGKeyArray) -> Array:
        if jr.key_impl(key) == "threefry2x32":  # JAX's default, which is four times slower here.
            key = jr.wrap_key_data(jnp.pad(jr.key_data(key), (0, 2)), impl="threefry4x32")
        # Fused with what made its key, that generator can take XLA exponential time.
        return fence(draw(fence(key)))

    bits = jax.lax.platform_dependent(key, cpu=on_cpu, default=draw)
    return list(map(jnp.reshape, jnp.split(bits, ends[:-1]), shapes))


def level(bits: UInt32[Array, "*shape"], first: int = 0, count: int = 23) -> Float[Array, "*shape"]:
    """Uniform on (0, 1), and symmetric about a half, from `count` of the bits."""
    return (((bits >> first) & (2**count - 1)).astype(int) + 0.5) * 2.0**-count


def below(limit: ArrayLike, bits: UInt32[Array, "*shape"]) -> Int[Array, "*shape"]:
    """A whole number from 0 up to `limit`."""
    return (bits % jnp.asarray(limit, jnp.uint32)).astype(int)


def category(weight: Float[Array, " option"], lots: Float[Array, " draw"]) -> Int[Array, " draw"]:
    """An option for each uniform lot, in proportion to its weight."""
    totals = jnp.cumsum(weight)
    # Summed as floats, which a CPU does several times faster.
    return (totals[:-1, None] < lots[None] * totals[-1]).sum(0, dtype=lots.dtype).astype(int)
