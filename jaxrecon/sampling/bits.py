"""Variates from random bits. Drawing a step's bits at once costs far less than a key for each."""

import math

import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt32

from jaxrecon.sampling.variates import fence

# On a CPU, several times faster than JAX's default. So is Philox, but jaxlib 0.10.2 cannot shard it.
FAST_GENERATOR, KEY_WORDS = "threefry4x32", 4


def fast_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """A key of the fast generator, whichever kind `key` is."""
    if jr.key_impl(key) == FAST_GENERATOR:
        return key
    return jr.wrap_key_data(jr.bits(key, (KEY_WORDS,), jnp.uint32), impl=FAST_GENERATOR)


def draw_bits(key: PRNGKeyArray, *shapes: tuple[int, ...]) -> list[UInt32[Array, "..."]]:
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    bits = fence(jr.bits(fast_key(key), (int(ends[-1]),), jnp.uint32))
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
