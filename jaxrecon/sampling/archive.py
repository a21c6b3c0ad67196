"""The archive Z of past states, from which MT-DREAM(ZS) builds its jumps."""

from typing import NamedTuple

import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, Int, PRNGKeyArray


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

    def add(self, positions: Float[Array, "chain dim"]) -> "Archive":
        capacity = len(self.states)
        positions = positions[:capacity]
        states = self.states.at[(self.cursor + jnp.arange(len(positions))) % capacity].set(
            positions
        )
        size = jnp.minimum(self.size + len(positions), capacity)
        spread = states.std(0, where=(jnp.arange(capacity) < size)[:, None])
        return Archive(states, size, (self.cursor + len(positions)) % capacity, spread)

    def draw(
        self, key: PRNGKeyArray, count: int, shape: tuple[int, ...]
    ) -> list[Float[Array, "... dim"]]:
        """`count` arrays of states, which at each place of `shape` are different rows."""
        bits = jr.bits(key, (count, *shape), jnp.uint32)
        rows = [(bits[n] % (self.size - n).astype(jnp.uint32)).astype(int) for n in range(count)]
        # Decoding a Lehmer code gives a draw without replacement, with no sort or loop over rows.
        for earlier in reversed(range(count)):
            for later in range(earlier + 1, count):
                rows[later] = rows[later] + (rows[later] >= rows[earlier])
        return [self.states[row] for row in rows]
