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


def tail_excess(inward: Any, length: Any) -> Any:
    """How far a tail's distribution function is ahead of the Gaussian's, seen from its own side.

    That is exp(u / l + 1 / 2 l^2) Phi(-u - 1 / l), in a form that cannot overflow.
    """
    xp, rate = _library(inward), 1 / length
    beyond = 0.5 * xp.exp(-0.5 * inward**2) * _erfcx(abs(inward + rate) * 0.5**0.5)
    exponential = xp.exp(xp.minimum(rate * (inward + rate / 2), 0))
    return xp.where(inward + rate > 0, beyond, exponential - beyond)


def standard_line(offset: Any, tails: Tails | None) -> tuple[Any, Any]:
    """The distribution function and the density, at offsets in sigmas. For NumPy or JAX."""
    xp = _library(offset)
    below = 0.5 + 0.5 * (scipy.special.erf if xp is np else jax.lax.erf)(offset * 0.5**0.5)
    density = xp.exp(-0.5 * offset**2) * (2 * math.pi) ** -0.5
    if tails is None:
        return below, density
    masses, lengths = xp.asarray(tails.mass), xp.asarray(tails.length)
    total = 1 + masses[0] + masses[1]
    below = below * total
    for side, sign in enumerate((1, -1)):
        excess = masses[side] * tail_excess(sign * offset, lengths[side])
        below, density = below + sign * excess, density + excess * (1 / lengths[side])
    # XLA repeats a cheap expression in each of its users, but never one that ends in a division.
    return below / total, density / total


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


def _library(values: Any) -> Any:
    return np if isinstance(values, np.ndarray) else jnp


def _erfcx(x: Any) -> Any:
    """exp(x^2) erfc(x) for x >= 0. Abramowitz and Stegun's 7.1.26 is far quicker than JAX's."""
    if isinstance(x, np.ndarray):
        return scipy.special.erfcx(x)
    t, total = 1 / (1 + 0.3275911 * x), 0
    for coefficient in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
        total = (total + coefficient) * t
    return total
