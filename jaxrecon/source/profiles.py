"""Releases whose rate changes through time."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxrecon.sampling.xla import einsum
from jaxrecon.source.releases import LastingRelease, Parameters, Release
from jaxrecon.source.sensitivity import LookUp, Site

_SEGMENT_SPREAD, _PROFILE_SPREAD = 1.5, 3.0  # The sd of the log of the rate.


class SegmentedRelease(LastingRelease):
    """`log10_amount` in `count` parts of equal length, whose rates are log-normal."""

    count: int = eqx.field(static=True)

    @property
    def shape_size(self) -> int:
        return self.count - 1

    def response(
        self, sensitivity: LookUp, site: Site, parameters: Parameters
    ) -> Float[Array, " sample"]:
        length = parameters["duration_h"] / self.count

        def add(total: Array, part: tuple[Array, Array]) -> tuple[Array, None]:
            return total + part[1] * sensitivity.integral(site, part[0], length), None

        parts = self._edges(parameters)[:-1], self._shares(parameters) / length
        empty = jnp.zeros_like(jax.eval_shape(sensitivity.at, site, length))
        return jax.lax.scan(add, empty, parts)[0]

    def released_by(self, parameters: Parameters, hours: Array) -> Array:
        """The share of the amount that is out at each of the hours."""
        return jnp.interp(hours, self._edges(parameters), _running(self._shares(parameters)))

    def _edges(self, parameters: Parameters) -> Array:
        return parameters["start_h"] + parameters["duration_h"] * jnp.linspace(0, 1, self.count + 1)

    def _shares(self, parameters: Parameters) -> Array:
        # Cosines span the contrasts between the parts. Their common level would cancel.
        phase = np.outer(np.arange(self.count) + 0.5, np.arange(1, self.count)) / self.count
        contrasts = _SEGMENT_SPREAD * np.sqrt(2 / self.count) * np.cos(np.pi * phase)
        return jax.nn.softmax((contrasts * parameters["shape"][None]).sum(1))


class ProfileRelease(Release):
    """`log10_amount` from a known site, at a rate whose logarithm is a Gaussian process.

    The process makes it smooth. Its sd is large, which leaves most hours next to
    nothing. `start_h` and `stop_h` are when 5 % and 95 % of the amount is out.

    Attributes
    ----------
    edges
        Of the intervals within which the rate is constant, in hours.
    basis
        Turns the standard normal `shape` into the process.
    responses
        To a unit amount in each interval.
    """

    edges: Float[Array, " edge"]
    basis: Float[Array, "interval knot"]
    responses: Float[Array, "interval sample"]

    @staticmethod
    @eqx.filter_jit
    def at_site(
        sensitivity: LookUp, site: Site, edges: Float[Array, " edge"], num_knots: int
    ) -> "ProfileRelease":
        """The correlation falls as exp(-(lag / spacing of the knots)^2 / 2)."""
        lengths, middles = jnp.diff(edges), (edges[1:] + edges[:-1]) / 2
        place = (middles - edges[0]) / (edges[-1] - edges[0]) * (num_knots - 1)
        bumps = jnp.exp(-((place[:, None] - jnp.arange(num_knots)[None]) ** 2))
        sums = jax.vmap(sensitivity.integral, (None, 0, 0))(site, edges[:-1], lengths)
        basis = bumps / jnp.linalg.norm(bumps, axis=1, keepdims=True)
        return ProfileRelease(edges, basis, sums / lengths[:, None])

    @property
    def shape_size(self) -> int:
        return self.basis.shape[1]

    def response(
        self, sensitivity: LookUp, site: Site, parameters: Parameters
    ) -> Float[Array, " sample"]:
        return einsum("i,is->s", self._shares(parameters), self.responses)

    def derived(self, parameters: Parameters) -> Parameters:
        running = _running(self._shares(parameters))
        start, stop = jnp.interp(jnp.array([0.05, 0.95]), running, self.edges)
        return {"start_h": start, "stop_h": stop, "duration_h": stop - start}

    def released_by(self, parameters: Parameters, hours: Array) -> Array:
        """The share of the amount that is out at each of the hours."""
        return jnp.interp(hours, self.edges, _running(self._shares(parameters)))

    def _shares(self, parameters: Parameters) -> Array:
        process = einsum("ik,k->i", self.basis, parameters["shape"])
        return jax.nn.softmax(_PROFILE_SPREAD * process + jnp.log(jnp.diff(self.edges)))


def _running(shares: Array) -> Array:
    return jnp.cumulative_sum(shares, include_initial=True)
