"""The two symmetric jumps of DREAM(ZS)."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, ScalarLike, UInt32

from jaxrecon.sampling.archive import Archive
from jaxrecon.sampling.bits import below, level


def parallel_jumps(
    jump_bits: UInt32[Array, "jump chain"],
    coordinate_bits: UInt32[Array, "jump chain dim"],
    differences: list[Float[Array, "jump chain dim"]],
    crossover: Float[Array, " chain"],
    unit_jump: Bool[Array, ""],
    stretch: ScalarLike,
    jitter: Float[Array, " dim"],
) -> Float[Array, "jump chain dim"]:
    """Differences of archived pairs, in a random subspace (Yee, Eqs 33 and 34).

    A unit jump takes one whole difference, unscaled, which carries a chain from one mode to the
    same place in another. `stretch` is b, and `jitter` is b*, the sd of a uniform noise.
    """
    dim = len(jitter)
    updated = (level(coordinate_bits, 0, 12) < crossover[None, :, None]) | unit_jump
    count = updated.sum(-1, dtype=jitter.dtype)
    forced = jnp.where(count == 0, below(dim, jump_bits), -1)
    updated |= jnp.arange(dim)[None, None] == forced[..., None]
    gamma = 2.38 / jnp.sqrt(2 * len(differences) * jnp.maximum(count, 1))
    jump = jnp.where(unit_jump, differences[0], gamma[..., None] * sum(differences))
    jump *= 1 + stretch * (2 * level(coordinate_bits, 12, 10) - 1)
    jump += 12**0.5 * jitter[None, None] * (level(coordinate_bits, 22, 10) - 0.5)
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
        bits: UInt32[Array, " chain"], positions: Float[Array, "chain dim"], archive: Archive
    ) -> "SnookerLine":
        (anchor,) = archive.draw(bits[None])
        scale = jnp.where(archive.spread > 0, archive.spread, 1)[None]
        offset = (positions - anchor) / scale
        length = jnp.linalg.norm(offset, axis=-1, keepdims=True)
        return SnookerLine(anchor, offset / jnp.where(length > 0, length, 1), scale)

    def jumps(
        self, bits: UInt32[Array, "jump chain"], difference: Float[Array, "jump chain dim"]
    ) -> Float[Array, "jump chain dim"]:
        """Archived differences, projected on the line (ter Braak and Vrugt, 2008)."""
        length = (difference * (self.direction / self.scale)[None]).sum(-1)
        gamma = 1.2 + level(bits)
        return (gamma * length)[..., None] * (self.direction * self.scale)[None]

    def log_jacobian(self, points: Float[Array, "point chain dim"]) -> Float[Array, "point chain"]:
        square = (((points - self.anchor[None]) / self.scale[None]) ** 2).sum(-1)
        return (points.shape[-1] - 1) / 2 * jnp.log(jnp.maximum(square, 1e-30))
