"""The detector's kernel psi: a Gaussian, with an exponential tail on either side."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, ArrayLike, Float

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))


class Tails(NamedTuple):
    """The low tail, then the high one. Each is the Gaussian convolved with an exponential."""

    mass: Float[ArrayLike, " 2"]  # Relative to the Gaussian's.
    length: Float[ArrayLike, " 2"]  # In sigmas; at least 0.4.


def standard_line(offset: Any, tails: Tails | None) -> tuple[Any, Any]:
    """The distribution function and the density, at offsets in sigmas. For NumPy or JAX."""
    xp, special = (np, scipy.special) if isinstance(offset, np.ndarray) else (jnp, jax.lax)
    below = 0.5 + 0.5 * special.erf(offset * 0.5**0.5)
    density = xp.exp(-0.5 * offset**2) * (2 * math.pi) ** -0.5
    if tails is None:
        return below, density
    masses, lengths = xp.asarray(tails.mass), xp.asarray(tails.length)
    total = 1 + masses[0] + masses[1]
    density = density / total
    for side, sign in enumerate((1, -1)):
        rate = 1 / lengths[side]
        inward = xp.minimum(sign * offset, 10)  # Further in, the product would be inf x 0.
        excess = xp.exp(rate * (inward + rate / 2)) * special.erfc((inward + rate) * 0.5**0.5)
        excess = excess * (0.5 * masses[side] / total)
        below, density = below + sign * excess, density + rate * excess
    return below, density


class Response(NamedTuple):
    """The kernel over a region, given the instrumental parameters eta of Eq. 7.

    Attributes
    ----------
    eta
        ln sigma at the region's start, middle and end, between which sigma^2 is quadratic. If there
        are tails, the logarithms of their masses follow.
    span
        The region's ends.
    reach
        The distance beyond which the kernel is cut off.
    tail_length
        None for a plain Gaussian.
    """

    eta: Float[Array, " eta"]
    span: Float[Array, " 2"]
    reach: Float[Array, ""]
    tail_length: Float[Array, " 2"] | None = None

    @property
    def tails(self) -> Tails | None:
        return None if self.tail_length is None else Tails(jnp.exp(self.eta[3:]), self.tail_length)

    def sigma(self, position: Float[ArrayLike, "*shape"]) -> Float[Array, "*shape"]:
        start, middle, end = jnp.exp(2 * self.eta[:3])
        t = (2 * position - self.span[0] - self.span[1]) / (self.span[1] - self.span[0])
        variance = middle + t * (end - start) / 2 + t**2 * ((start + end) / 2 - middle)
        return jnp.sqrt(jnp.maximum(variance, 0.25 * jnp.minimum(start, end)))

    def offsets(self, edges: Array, position: Array, sigma: Array) -> Array:
        """Edges, on the last axis, in sigmas from a line and cut off at its reach."""
        return jnp.clip(edges - position[..., None], -self.reach, self.reach) / sigma[..., None]

    def bin_masses(self, edges: Array, position: Array, sigma: Array) -> Array:
        """A line's share in each bin, out of what falls inside the region.

        `edges` must hold the whole of the line's reach, as far as that lies in the region.
        """
        return masses_between(standard_line(self.offsets(edges, position, sigma), self.tails)[0])


def masses_between(below: Array) -> Array:
    return jnp.maximum(jnp.diff(below), 0) / (below[..., -1:] - below[..., :1])
