"""The archive Z of past states, from which MT-DREAM(ZS) builds its jumps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxrecon.sampling.bits import below

# Enough rows for a length scale. Evenly spaced, they could all be of one chain.
# JAX can keep a float64 constant's rounded copy from before 64 bits were switched on.
_SPREAD_PLACES = (np.arange(128) * (5**0.5 - 1) / 2 % 1).astype(np.float32)


class Archive(NamedTuple):
    """A ring buffer: once full, new states replace the oldest."""

    states: Float[Array, "capacity dim"]
    size: Int[Array, ""]
    cursor: Int[Array, ""]
    spread: Float[Array, " dim"]  # Standard deviations: the only length scale that moves use.

    @staticmethod
    def of(states: Float[Array, "state dim"], capacity: int | None = None) -> "Archive":
        size = len(states)
        capacity = max(capacity or size, size)
        padded = jnp.pad(states, ((0, capacity - size), (0, 0)))
        return Archive(padded, jnp.asarray(size), jnp.asarray(size % capacity), states.std(0))

    def add(self, positions: Float[Array, "chain dim"], due: Bool[Array, ""]) -> "Archive":
        """Add the positions if `due`. A branch around the states would copy them at every step."""
        capacity, positions = len(self.states), positions[: len(self.states)]
        rows = jnp.where(due, (self.cursor + jnp.arange(len(positions))) % capacity, capacity)
        states = self.states.at[rows].set(positions, mode="drop")
        size = jnp.minimum(self.size + due * len(positions), capacity)

        def measured() -> Array:
            return states[(_SPREAD_PLACES * size).astype(int)].std(0)

        spread = jax.lax.cond(due, measured, lambda: self.spread)
        return Archive(states, size, (self.cursor + due * len(positions)) % capacity, spread)

    def draw(self, bits: UInt32[Array, "count ..."]) -> list[Float[Array, "... dim"]]:
        """`count` arrays of states, which at each place are different rows."""
        rows = [below(self.size - number, own) for number, own in enumerate(bits)]
        # Decoding a Lehmer code gives a draw without replacement, with no sort or loop over rows.
        for earlier in reversed(range(len(rows))):
            for later in range(earlier + 1, len(rows)):
                rows[later] = rows[later] + (rows[later] >= rows[earlier])
        return [self.states.at[row].get(mode="clip", wrap_negative_indices=False) for row in rows]
