"""A reference for targets that have interchangeable parts, such as several sources."""

import math
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, Scalar, ScalarLike

from jaxrecon.sampling.mixture import PRIOR_SCALE, Mixture

_ROAMING_SHARE = 0.05


class Product(NamedTuple):
    """Independent mixtures: one for each of the equal blocks of a position, and one for the rest.

    The blocks' mixtures are stacked along a leading axis.
    """

    blocks: Mixture
    rest: Mixture | None

    def sample(self, key: PRNGKeyArray, num_draws: int) -> Float[Array, "draw dim"]:
        keys = jr.split(key, len(self.blocks.mean) + 1)
        draws = jax.lax.map(
            lambda pair: pair[1].sample(pair[0], num_draws), (keys[1:], self.blocks)
        )
        rest = [self.rest.sample(keys[0], num_draws)] if self.rest else []
        return jnp.concatenate([*draws, *rest], 1)

    def log_densities(self, position: Float[Array, " dim"]) -> tuple[Scalar, Scalar]:
        """The log density, and the log of its mean over every order of the blocks."""
        count, size = self.blocks.mean.shape[:2]
        values = position[: count * size].reshape(count, size)
        table = jax.lax.map(lambda block: jax.vmap(block.log_density)(values), self.blocks)
        orders = jnp.stack(
            [sum(table[pair] for pair in enumerate(order)) for order in permutations(range(count))]
        )
        rest = self.rest.log_density(position[count * size :]) if self.rest else 0
        return rest + orders[0], rest + jax.nn.logsumexp(orders) - math.log(orders.size)

    def widened(self, factor: ScalarLike) -> "Product":
        return Product(self.blocks.widened(factor), self.rest and self.rest.widened(factor))


def product_of(blocks: Sequence[Mixture], rest: Mixture | None) -> Product:
    """From mixtures on the host, over standard normal coordinates.

    Each block's least component makes way for one like the prior. So each block goes on searching
    everywhere, while the others stay where they fit.
    """
    roaming = []
    for block in blocks:
        log_share, mean, factor, whitener = (np.array(leaf) for leaf in block)
        least, identity = log_share.argmin(), np.eye(len(mean))
        log_share += np.log((1 - _ROAMING_SHARE) / (1 - np.exp(log_share[least])))
        log_share[least], mean[:, least] = np.log(_ROAMING_SHARE), 0
        factor[..., least], whitener[..., least] = PRIOR_SCALE * identity, identity / PRIOR_SCALE
        roaming.append(Mixture._make((log_share, mean, factor, whitener)))
    return Product(jax.tree.map(lambda *leaves: np.stack(leaves), *roaming), rest)
