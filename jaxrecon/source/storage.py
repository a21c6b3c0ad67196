"""Two layouts of a table over (step, cell, sample), behind one way of reading it.

A table has one or more `parts` of the same shape. Sizes are traced and arrays may be padded, so
tables of similar size share compiled code.
"""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def _take(table: Array, index: Array) -> Array:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


class DenseStorage(eqx.Module):
    """Row `cell * num_steps + step` holds every sample. The faster layout."""

    parts: tuple[Float[Array, "row sample"], ...]
    num_steps: Int[Array, ""]

    def read(self, step: Int[Array, ""], cell: Int[Array, ""]) -> list[Float[Array, " sample"]]:
        return [_take(part, cell * self.num_steps + step) for part in self.parts]


class ColumnStorage(eqx.Module):
    """For each cell and sample, only the run of steps in which the value changes.

    Before its run a column is zero, and after it the last value holds. A running sum therefore
    takes no more room than the plume that it sums.
    """

    parts: tuple[Float[Array, " entry"], ...]
    run_start: Int[Array, "cell_edge sample"]  # A run ends where the next cell's starts.
    first_step: Int[Array, "cell sample"]

    def read(self, step: Int[Array, ""], cell: Int[Array, ""]) -> list[Float[Array, " sample"]]:
        start, end = _take(self.run_start, cell), _take(self.run_start, cell + 1)
        entry = jnp.minimum(start + step - _take(self.first_step, cell), end - 1)
        stored = entry >= start
        return [
            jnp.where(stored, _take(part, jnp.where(stored, entry, 0)), 0) for part in self.parts
        ]


type Storage = DenseStorage | ColumnStorage
