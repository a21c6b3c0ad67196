"""The finite Pólya tree. Its 2^M - 1 splits are listed level by level, from the root."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


def split_levels(depth: int) -> np.ndarray:
    """Each split's level m, from 1 at the root."""
    return np.repeat(np.arange(1, depth + 1), 2 ** np.arange(depth))


def child_sums(cells: Any) -> Any:
    """(cell, ...) to (split, 2, ...): the total under each child. For NumPy or JAX."""
    xp = np if isinstance(cells, np.ndarray) else jnp
    levels = []
    while len(cells) > 1:
        levels.append(cells.reshape(-1, 2, *cells.shape[1:]))
        cells = levels[-1][:, 0] + levels[-1][:, 1]
    return xp.concatenate(levels[::-1])


def path_sums(children: Float[Array, "split 2"]) -> Float[Array, " cell"]:
    """For each cell, the sum over the children on the way to it."""
    num_cells = len(children) + 1
    total = jnp.zeros(num_cells, children.dtype)
    for level in range(num_cells.bit_length() - 1):
        here = children[2**level - 1 : 2 ** (level + 1) - 1].ravel()
        total += jnp.repeat(here, num_cells // len(here))
    return total


def beta_parameters(
    centre: Float[Array, " cell"], concentration: Float[Array, " split"]
) -> Float[Array, "split 2"]:
    """2 a_m times each child's share of the centring measure. An empty child gets none."""
    children = child_sums(centre)
    parent = children.sum(1, keepdims=True)
    return 2 * concentration[:, None] * children / jnp.where(parent > 0, parent, 1)


def shifted(
    region: Float[Array, " inside"], shift: Int[Array, ""], num_cells: int
) -> Float[Array, " cell"]:
    """The region's cells within the whole tree, starting at cell d, with zeros outside."""
    return jax.lax.dynamic_update_slice(jnp.zeros(num_cells, region.dtype), region, (shift,))
