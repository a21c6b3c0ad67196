"""The two symmetric jumps of DREAM(ZS)."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, ScalarLike, UInt32

from jaxrecon.sampling.archive import Archive
from jaxrecon.sampling.bits import below, level


class Subspace(NamedTuple):
    """For each chain, the coordinates that all tries of a move update (Yee, Eqs 33 and 34)."""

    stretch: Float[Array, "chain dim"]  # 1 + e, and 0 outside the subspace.
    jitter: Float[Array, "chain dim"]  # epsilon, but for each try's own sign.
    size: Float[Array, " chain"]

    @staticmethod
    def draw(
        chain_bits: UInt32[Array, " chain"],
        bits: UInt32[Array, "chain dim"],
        crossover: Float[Array, " chain"],
        stretch: ScalarLike,
        jitter: Float[Array, " dim"],
    ) -> "Subspace":
        """`stretch` is b, and `jitter` is b*, the sd of a uniform noise."""
        updated = level(bits, 0, 12) < crossover[:, None]
        size = updated.sum(-1, dtype=jitter.dtype)
        forced = jnp.where(size == 0, below(len(jitter), chain_bits), -1)
        updated |= jnp.arange(len(jitter))[None] == forced[:, None]
        return Subspace(
            jnp.where(updated, 1 + stretch * (2 * level(bits, 12, 10) - 1), 0),
            jnp.where(updated, 12**0.5 * jitter[None] * (level(bits, 22, 10) - 0.5), 0),
            jnp.maximum(size, 1),
        )

    def jumps(
        self,
        bits: UInt32[Array, "jump chain"],
        differences: list[Float[Array, "jump chain dim"]],
        unit_jump: Bool[Array, ""],
    ) -> Float[Array, "jump chain dim"]:
        """Sums of the differences of archived pairs.

        A unit jump takes one difference, unscaled, which carries a chain from one mode to the same
        place in another.
        """
        gamma = 2.38 / jnp.sqrt(2 * len(differences) * self.size)
        jump = jnp.where(unit_jump, differences[0], gamma[None, :, None] * sum(differences))
        sign = jnp.where(bits & 1, 1, -1)[..., None]
        return jump * self.stretch[None] + sign * self.jitter[None]


class SnookerLine(NamedTuple):
    """For each chain, the line through its position and an archived anchor.

    Lengths are in units of the archive's spread, so that the move does not depend on units. All
    tries of a move share the line, along which the target has the density p(x) |x - anchor|^(d-1).
    """

    anchor: Float[Array, "chain dim"]
    position: Float[Array, "chain dim"]
    scale: Float[Array, "1 dim"]

    @staticmethod
    def through(
        bits: UInt32[Array, " chain"], positions: Float[Array, "chain dim"], archive: Archive
    ) -> "SnookerLine":
        (anchor,) = archive.draw(bits[None])
        return SnookerLine(
            anchor, positions, jnp.where(archive.spread > 0, archive.spread, 1)[None]
        )

    def jumps(
        self, bits: UInt32[Array, "jump chain"], difference: Float[Array, "jump chain dim"]
    ) -> Float[Array, "jump chain dim"]:
        """Archived differences, projected on the line (ter Braak and Vrugt, 2008)."""
        offset = (self.position - self.anchor) / self.scale
        distance = jnp.linalg.norm(offset, axis=-1, keepdims=True)
        direction = offset / jnp.where(distance > 0, distance, 1)
        length = (1.2 + level(bits)) * (difference * (direction / self.scale)[None]).sum(-1)
        return length[..., None] * (direction * self.scale)[None]

    def log_jacobian(self, points: Float[Array, "point chain dim"]) -> Float[Array, "point chain"]:
        square = (((points - self.anchor[None]) / self.scale[None]) ** 2).sum(-1)
        return (points.shape[-1] - 1) / 2 * jnp.log(jnp.maximum(square, 1e-30))
