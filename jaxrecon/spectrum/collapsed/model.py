"""Eq. 7 as a Poisson model of one window of bins.

With a gamma-distributed total, the Dirichlet process is a Poisson process of atoms whose intensity
in area A is alpha exp(-A / theta) / A, and w is Beta(alpha, nu_B).
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxrecon.spectrum.response import Response
from jaxrecon.spectrum.tree import child_sums

AREA, POSITION, BROADENING = range(3)  # An atom's rows. Its sigma is exp(broadening) x the usual.
ORDINARY, BROAD, NARROW = range(3)  # Broad: annihilation, escape and X-ray lines. Narrow: a pulser.


class Widths(NamedTuple):
    """The prior of an atom's broadening: a mixture of one Gaussian for each kind of line."""

    share: Float[Array, " 3"]
    mean: Float[Array, " 3"]
    sd: Float[Array, " 3"]

    @jax.jit
    def log_density(self, broadening: Array) -> Array:
        return jnp.log(sum(self._terms(broadening)) / math.sqrt(2 * math.pi))

    def nearest(self, broadening: Array) -> tuple[Array, Array]:
        """The mean and sd of the likeliest kind."""
        ordinary, broad, narrow = self._terms(broadening)
        return self._of(ordinary > broad + narrow, broad > narrow)

    def draw(self, uniform: Array, normal: Array) -> Array:
        mean, sd = self._of(uniform < self.share[ORDINARY], uniform > 1 - self.share[BROAD])
        return mean + sd * normal

    def _of(self, ordinary: Array, broad: Array) -> tuple[Array, Array]:
        mean, sd = (
            jnp.where(ordinary, values[ORDINARY], jnp.where(broad, values[BROAD], values[NARROW]))
            for values in (self.mean, self.sd)
        )
        return mean, sd

    def _terms(self, broadening: Array) -> list[Array]:
        return [
            share / sd * jnp.exp(-0.5 * ((broadening - mean) / sd) ** 2)
            for share, mean, sd in zip(*self, strict=True)
        ]


class AtomPrior(NamedTuple):
    """The prior of the atoms' number, areas and widths."""

    alpha: Float[Array, ""]
    theta: Float[Array, ""]
    floor: Float[Array, " grid"]  # The least area; smaller atoms are lost in the background.
    widths: Widths


class Background(NamedTuple):
    """The Pólya tree, as offsets from its centre: ln of the total, then each split's logit."""

    centre: Float[Array, " cell"]  # Expected counts.
    concentration: Float[Array, " split"]
    nu: Float[Array, ""]
    blur: Float[Array, "cell bin"]  # Each row sums to 1.
    proposal_scale: Float[Array, "cell cell"]  # A root of the offsets' posterior covariance.
    bin_precision: Float[Array, " bin"]  # Roughly, the inverse variance of each bin's counts.
    coupling: Float[Array, "bin cell"]  # How a count in a bin pulls the whitened offsets.
    # `Window.with_tables` fills in the rest, which XLA would work out again at every step.
    left: Any = None  # The left child's share of the centre, at each split.
    blur_transposed: Any = None
    scale_transposed: Any = None


class Window(NamedTuple):
    """The data, the prior and the proposals. Tables over `grid` divide the span evenly."""

    edges: Float[Array, " edge"]
    counts: Float[Array, " bin"]
    weight: Float[Array, " bin"]  # The power of each bin's likelihood; 0 for padding.
    response: Response  # Its eta is the prior mean.
    eta_precision: Float[Array, "eta eta"]
    eta_step: Float[Array, "eta eta"]  # A root of the random walk's covariance.
    eta_drag: Float[Array, "2 eta"]  # How ln areas and positions follow exp(eta) in that walk.
    atom_prior: AtomPrior
    background: Background
    bin_at: Int[Array, " grid"]
    birth_cells: Int[Array, " ticket"]  # Births are proposed in one of these grid cells.
    birth_share: Float[Array, " grid"]  # How much of them each cell takes.
    birth_widths: Widths
    repeats: Int[Array, " move"]  # Of each of `MOVES` in a sweep, or of its visit to every atom.

    @property
    def length(self) -> Any:
        return self.response.span[1] - self.response.span[0]

    def with_tables(self) -> "Window":
        prior = self.background
        children = child_sums(prior.centre)
        tables = prior._replace(
            left=children[:, 0] / children.sum(1).clip(min=1e-30),
            blur_transposed=prior.blur.T,
            scale_transposed=prior.proposal_scale.T,
        )
        return self._replace(background=tables)

    def grid_index(self, position: Array) -> Array:
        scaled = (position - self.response.span[0]) / self.length * len(self.bin_at)
        return jnp.clip(scaled.astype(int), 0, len(self.bin_at) - 1)

    def log_mass(self, area: Array, position: Array) -> Array:
        """The atoms' intensity in area and position."""
        prior, (low, high) = self.atom_prior, self.response.span
        allowed = (position > low) & (position < high)
        allowed &= area > prior.floor[self.grid_index(position)]
        log_mass = jnp.log(prior.alpha / (self.length * area)) - area / prior.theta
        return jnp.where(allowed, log_mass, -jnp.inf)

    def log_intensity(self, atom: Array) -> Array:
        area, position, broadening = atom
        return self.log_mass(area, position) + self.atom_prior.widths.log_density(broadening)


class State(NamedTuple):
    """One chain in one window. Make it with `init`."""

    atoms: Float[Array, "3 slot"]  # The first `num_atoms` are alive.
    num_atoms: Int[Array, ""]
    eta: Float[Array, " eta"]
    tree: Float[Array, " cell"]
    peaks: Float[Array, " bin"]  # Expected counts, kept in step with the above.
    background: Float[Array, " bin"]
    cells: Float[Array, " cell"]

    @property
    def alive(self) -> Array:
        return jnp.arange(self.atoms.shape[1]) < self.num_atoms

    def response(self, window: Window) -> Response:
        return window.response._replace(eta=self.eta)


def log_likelihood_gain(
    counts: Array, weight: Array, expected: Array, change: Array
) -> Float[Array, ""]:
    """From a change of the expected counts, without the cancellation of two large totals."""
    gain = counts * jnp.log1p(jnp.maximum(change / expected, -1 + 1e-7)) - change
    return bin_sum(weight * gain)


def bin_sum(values: Float[Array, " bin"]) -> Float[Array, ""]:
    """XLA adds a long vector one number at a time, so fold it first."""
    while len(values) > 32 and len(values) % 2 == 0:
        values = values[: len(values) // 2] + values[len(values) // 2 :]
    return values.sum()
