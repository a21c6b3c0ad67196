"""What makes XLA compile the same sums well for both a CPU and a GPU."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, ArrayLike


def fence(values: Any) -> Any:
    """Return the values, having made XLA store them.

    On a CPU it would recompute them in every consumer, often without vector instructions. It drops
    an `optimization_barrier` before fusing, but keeps a branch that hangs on one.
    """

    def blank(leaf: Array) -> Array:
        if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):  # Or it would forget how it is sharded.
            return jr.wrap_key_data(blank(jr.key_data(leaf)), impl=jr.key_impl(leaf))
        return jnp.zeros_like(leaf)

    def branch(values: Any) -> Any:
        hidden = jax.lax.optimization_barrier(jnp.asarray(True))
        return jax.lax.cond(hidden, lambda x: x, lambda x: jax.tree.map(blank, x), values)

    return jax.lax.platform_dependent(values, cpu=branch, default=lambda x: x)


def einsum(subscripts: str, *operands: ArrayLike) -> Array:
    """In full precision. A GPU's default has three digits.

    A CPU's default is exact, and asking for that by name takes its fast library away.
    """
    usual = partial(jnp.einsum, subscripts)
    return jax.lax.platform_dependent(
        *operands, cpu=usual, default=partial(usual, precision="highest")
    )
