"""The two symmetric jumps of DREAM(ZS)."""

from typing import NamedTuple

import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Bool, Float, PRNGKeyArray, ScalarLike

from jaxrecon.sampling.archive import Archive


def parallel_jumps(
    key: PRNGKeyArray,
    archive: Archive,
    crossover: Float[Array, " chain"],
    unit_jump: Bool[Array, ""],
    *,
    num_jumps: int,
    num_pairs: int,
    stretch: ScalarLike,
    jitter: ScalarLike,
) -> Float[Array, "jump chain dim"]:
    """Differences of archived pairs, in a random subspace (Yee, Eqs 33 and 34).

    A unit jump takes one whole difference, unscaled, which carries a chain from one mode to the
    same place in another. `stretch` is b; `jitter` is b*, as a fraction of the archive's spread.
    """
    pair_key, mask_key, stretch_key, jitter_key = jr.split(key, 4)
    shape = (num_jumps, len(crossover), archive.states.shape[1])
    states = archive.draw(pair_key, 2 * num_pairs, shape[:2])
    differences = [first - second for first, second in zip(states[::2], states[1::2], strict=True)]

    lots = jr.uniform(mask_key, shape)
    updated = (lots < crossover[None, :, None]) | (lots == lots.min(-1, keepdims=True)) | unit_jump
    gamma = 2.38 / jnp.sqrt(2 * num_pairs * updated.sum(-1, keepdims=True))
    jump = jnp.where(unit_jump, differences[0], gamma * sum(differences))
    jump *= 1 + stretch * jr.uniform(stretch_key, shape, minval=-1, maxval=1)
    jump += jitter * archive.spread[None, None] * jr.normal(jitter_key, shape)
    return jnp.where(updated, jump, 0)


class SnookerLine(NamedTuple):
    """For each chain, the line through its position and an archived anchor.

    Lengths are in units of the archive's spread, so that the move does not depend on units. All
    tries of a move share the line, along which the target has the density p(x) |x - anchor|^(d-1).
    """

    anchor: Float[Array, "chain dim"]
    direction: Float[Array, "chain dim"]
    scale: Float[Array, "1 dim"]

    @staticmethod
    def through(
        key: PRNGKeyArray, positions: Float[Array, "chain dim"], archive: Archive
    ) -> "SnookerLine":
        (anchor,) = archive.draw(key, 1, positions.shape[:1])
        scale = jnp.where(archive.spread > 0, archive.spread, 1)[None]
        offset = (positions - anchor) / scale
        length = jnp.linalg.norm(offset, axis=-1, keepdims=True)
        return SnookerLine(anchor, offset / jnp.where(length > 0, length, 1), scale)

    def jumps(
        self, key: PRNGKeyArray, archive: Archive, num_jumps: int
    ) -> Float[Array, "jump chain dim"]:
        """Archived differences, projected on the line (ter Braak and Vrugt, 2008)."""
        pair_key, gamma_key = jr.split(key)
        shape = (num_jumps, len(self.anchor))
        first, second = archive.draw(pair_key, 2, shape)
        length = ((first - second) * (self.direction / self.scale)[None]).sum(-1)
        gamma = jr.uniform(gamma_key, shape, minval=1.2, maxval=2.2)
        return (gamma * length)[..., None] * (self.direction * self.scale)[None]

    def log_jacobian(self, points: Float[Array, "point chain dim"]) -> Float[Array, "point chain"]:
        square = (((points - self.anchor[None]) / self.scale[None]) ** 2).sum(-1)
        return (points.shape[-1] - 1) / 2 * jnp.log(jnp.maximum(square, 1e-30))
