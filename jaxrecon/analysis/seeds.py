"""Independent random streams from one seed, derived on the host so that nothing compiles."""

from typing import Any

import jax.random as jr
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxrecon.analysis.devices import on_cpu
from jaxrecon.io.errors import InputError


def check_seed(seed: int) -> None:
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**31):
        raise InputError(f"The seed is {seed}. Use a whole number from 0 to {2**31 - 1}.")


def stream(seed: int, *name: int) -> np.ndarray:
    """The bits of a key, which NumPy can stack and `as_key` can use under `jit`."""
    return np.random.SeedSequence(seed, spawn_key=name).generate_state(2)


def as_key(bits: Any) -> PRNGKeyArray:
    """Philox is four times faster than Threefry on a CPU."""
    return jr.wrap_key_data(bits, impl="philox4x32" if on_cpu() else "threefry2x32")


def key_from(seed: int, *name: int) -> PRNGKeyArray:
    return as_key(stream(seed, *name))
