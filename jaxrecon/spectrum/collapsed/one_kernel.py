"""A loop of tiny operations, compiled for a CPU as one function."""

from collections.abc import Callable
from typing import Any

import jax
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata

from jaxrecon.sampling.xla import fence


def as_one_kernel[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """XLA otherwise launches each operation by itself, which takes ten times as long as its work.

    The attributes are those that XLA gives to the smallest loops, and change no result. Such a
    kernel cannot scatter, sort or call a library, so under `vmap` a CPU takes one lane at a time.
    """
    traced = jax.jit(function)

    def marked(*arguments: Any) -> Any:
        # XLA aborts if an argument is a constant, as one that a user's `jit` closes over is.
        result = traced(*fence(arguments))
        return set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")

    return jax.lax.platform_dependent(*arguments, cpu=sequential_vmap(marked), default=traced)
