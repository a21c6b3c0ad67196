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


class Profile(NamedTuple):
    """A line's parts, at offsets in sigmas. For NumPy or JAX."""

    core: Any  # The Gaussian's distribution function.
    bell: Any  # Its density.
    excess: tuple[Any, ...]  # How far each tail's distribution is ahead, seen from its own side.

    @staticmethod
    def at(offset: Any, lengths: Any = ()) -> "Profile":
        """An excess is exp(u / l + 1 / 2 l^2) Phi(-u - 1 / l), in a form that cannot overflow."""
        xp = _library(offset)
        core = 0.5 + 0.5 * (scipy.special.erf if xp is np else jax.lax.erf)(offset * 0.5**0.5)
        bell = xp.exp(-0.5 * offset**2 - 0.5 * math.log(2 * math.pi))
        if not len(lengths):
            return Profile(core, bell, ())
        low, high = 1 / lengths[0], 1 / lengths[1]
        # Each offset is on one side only, so one exponential serves both tails.
        rate = xp.where(offset < 0, low, high)
        exponential = xp.exp(xp.minimum(rate * (rate / 2 - abs(offset)), 0))
        excess = []
        for shifted in (low + offset, high - offset):
            beyond = (math.pi / 2) ** 0.5 * bell * _erfcx(abs(shifted) * 0.5**0.5)
            excess.append(xp.where(shifted > 0, beyond, exponential - beyond))
        return Profile(core, bell, tuple(excess))

    def mixed(self, tails: Tails) -> tuple[Any, Any]:
        """The line's distribution function and density."""
        masses, lengths = map(_library(self.core).asarray, tails)
        low, high = masses[0] * self.excess[0], masses[1] * self.excess[1]
        total = 1 + masses[0] + masses[1]
        density = self.bell + low * (1 / lengths[0]) + high * (1 / lengths[1])
        # XLA repeats a cheap expression in each of its users, but never one ending in a division.
        return (self.core * total + (low - high)) / total, density / total


def standard_line(offset: Any, tails: Tails | None) -> tuple[Any, Any]:
    """The distribution function and the density, at offsets in sigmas. For NumPy or JAX."""
    if tails is None:
        return Profile.at(offset)[:2]
    return Profile.at(offset, tails.length).mixed(tails)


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

    @jax.jit  # As with every inner jit of a sweep, so that it is traced only once.
    def sigma(self, position: Float[ArrayLike, "*shape"]) -> Float[Array, "*shape"]:
        start, middle, end = jnp.exp(2 * self.eta[:3])
        t = (2 * position - self.span[0] - self.span[1]) / (self.span[1] - self.span[0])
        variance = middle + t * (end - start) / 2 + t**2 * ((start + end) / 2 - middle)
        return jnp.sqrt(jnp.maximum(variance, 0.25 * jnp.minimum(start, end)))

    def offsets(self, edges: Array, position: Array, sigma: Array) -> Array:
        """Edges, on the last axis, in sigmas from a line and cut off at its reach."""
        return jnp.clip(edges - position[..., None], -self.reach, self.reach) / sigma[..., None]

    @jax.jit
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
