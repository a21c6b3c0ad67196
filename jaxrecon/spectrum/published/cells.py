"""The kernel of a tree's cell: psi convolved with the uniform law on the cell (under Eq. 4).

The cells' psi is the Gaussian without its tails. It is cut off at a reach, has the width of the
cell's middle, and is normalised within the region.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxrecon.sampling.xla import fence
from jaxrecon.spectrum.response import Response


def _beyond(t: Array) -> Array:
    """The normal law's mass above t, which `erf` would lose to rounding."""
    return 0.5 * jax.lax.erfc(t * 0.5**0.5)


class Blur(eqx.Module):
    """Some cells' kernels at one eta. Arguments broadcast against the cells."""

    low: Array
    high: Array
    sigma: Array
    reach: Array  # In sigmas.
    cut: Array  # The Gaussian's mass beyond the reach, on one side.

    def _carried(self, distance: Array) -> Array:
        """How much of a unit density that ends at this distance is blurred across it."""
        t = jnp.minimum(jnp.abs(distance) / self.sigma, self.reach)
        heights = (jnp.exp(-0.5 * t**2) - jnp.exp(-0.5 * self.reach**2)) / math.sqrt(2 * math.pi)
        carried = self.sigma * (heights - t * (_beyond(t) - self.cut))
        return jnp.where(t < self.reach, carried / (1 - 2 * self.cut), 0)

    def below(self, edge: Array) -> tuple[Array, Array]:
        """The cell's length below an edge, and what the blur adds to that.

        They are kept apart so that differences stay precise in both tails.
        """
        sharp = jnp.clip(edge, self.low, self.high) - self.low
        return sharp, self._carried(edge - self.low) - self._carried(edge - self.high)

    def between(self, low: Array, high: Array) -> Array:
        (sharp, spill), (high_sharp, high_spill) = self.below(low), self.below(high)
        return (high_sharp - sharp) + (high_spill - spill)

    def density(self, energy: Array) -> Array:
        """The derivative of `between`."""
        distance, half = jnp.abs(energy - (self.low + self.high) / 2), (self.high - self.low) / 2
        near, far = (
            jnp.clip((distance + side) / self.sigma, -self.reach, self.reach)
            for side in (-half, half)
        )
        return jnp.where(near < far, _beyond(near) - _beyond(far), 0) / (1 - 2 * self.cut)

    def take(self, cell: Array) -> "Blur":
        return jax.tree.map(lambda values: values.at[cell].get(mode="clip"), self)


class Cells(eqx.Module):
    """The 2^M - Delta equal cells that cover the region."""

    edges: Float[Array, " cell_edge"]
    reach: Float[Array, ""]
    band: int = eqx.field(static=True)  # At least as many cells as reach any one energy.

    @property
    def size(self) -> int:
        return len(self.edges) - 1

    @property
    def middles(self) -> Float[Array, " cell"]:
        return (self.edges[:-1] + self.edges[1:]) / 2

    def first_near(self, energy: Float[Array, " point"]) -> Int[Array, " point"]:
        """The first cell that reaches each energy."""
        t = (energy - self.reach - self.edges[0]) / (self.edges[-1] - self.edges[0])
        return jnp.clip(jnp.floor(t * self.size), 0, self.size - 1).astype(jnp.int32)

    def blur(self, response: Response) -> Blur:
        sigma = response.sigma(self.middles)
        reach = self.reach / sigma
        return fence(Blur(self.edges[:-1], self.edges[1:], sigma, reach, _beyond(reach)))

    def in_bins(
        self, response: Response, share: Float[Array, " cell"], edges: Float[Array, " edge"]
    ) -> Float[Array, " edge-1"]:
        """The blurred cells' share in each bin.

        Each cell goes whole to the bin of its middle, and the cells near each edge correct that.
        Differences of one running total would lose the faint bins in float32.
        """
        start, end = self.edges[:1], self.edges[-1:]
        edges, blur = jnp.clip(edges, start, end), self.blur(response)
        home = jnp.searchsorted(edges, self.middles, side="right") - 1
        cell = self.first_near(edges)[None] + jnp.arange(self.band)[:, None]
        near = blur.take(cell)
        below = near.between(start[None], edges[None]) / blur.between(start, end)[cell]
        moved = below - (home[cell] < jnp.arange(len(edges))[None])
        crossing = jnp.where(cell < self.size, share[cell] * moved, 0).sum(0)
        return jnp.maximum(jax.ops.segment_sum(share, home, len(edges) - 1) + jnp.diff(crossing), 0)
