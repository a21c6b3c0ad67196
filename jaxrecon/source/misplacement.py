"""The error that a transport model makes in the place and time of the whole plume."""

from collections.abc import Callable
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, PRNGKeyArray, Scalar, ScalarLike

from jaxrecon.sampling.variates import fence
from jaxrecon.source.priors import is_free
from jaxrecon.source.releases import Parameters, Priors, Release
from jaxrecon.source.sensitivity import KM_PER_DEGREE, Site

# Of sampled shifts, the farthest are cut. Any site could otherwise borrow the true one's plume.
_CUT_SHARE = 0.01


class Misplacement(eqx.Module):
    """The true source lies off the one that the fields point to, the more so the longer the travel.

    The offsets are jointly Student-t with 4 degrees of freedom. Their scales are `km_per_hour` and
    `hours_per_hour` times the travel time, from the release to `detection_hour`. The
    defaults are an error of 5 % in a wind of 20 km/h.

    Each offset is taken as a Metropolis step under the prior. So both sources have that same prior,
    the evidence does not depend on the offsets, and they can be drawn after the sampling.

    That fails where something else tells of the true place: a candidate site, or other data. Then
    the prior's `region` is given, and the sampler holds the true place and the shift from it.
    """

    detection_hour: Scalar
    region: Float[Array, "2 2"] | None = None  # West and east; south and north.
    km_per_hour: ScalarLike = 1.0
    hours_per_hour: ScalarLike = 0.05

    @property
    def shift_size(self) -> int:
        return 0 if self.region is None else 2

    def apparent_site(self, source: Parameters, shift: Float[Array, "2"]) -> Site:
        """Where the fields point to. `shift` is standard normal, and is stretched to Student-t."""
        assert self.region is not None
        square = jnp.maximum((shift**2).sum(), 1e-6)
        log_beyond = jnp.log1p((1 - _CUT_SHARE) * jnp.expm1(-square / 2))
        stretch = jnp.sqrt(4 * jnp.expm1(-log_beyond / 2) / square)
        east, north = self._degrees(source) * stretch * shift
        (west_end, east_end), (south_end, north_end) = self.region
        lon = source["lon"] + east / jnp.cos(jnp.radians(source["lat"]))
        lon = jnp.where(east_end - west_end < 360, lon, west_end + (lon - west_end) % 360)
        lat = source["lat"] + north
        return (
            jnp.where((lon >= west_end) & (lon <= east_end), lon, source["lon"]),
            jnp.where((lat >= south_end) & (lat <= north_end), lat, source["lat"]),
        )

    def true_source(
        self,
        key: PRNGKeyArray,
        priors: Priors,
        release: Release,
        source: Parameters,
        other_data: Callable[[Parameters], Scalar],
    ) -> Parameters:
        levels = fence(jr.uniform(key, (10,), minval=2.0**-24))
        spread = jax.lax.rsqrt(-jnp.log(levels[0] * levels[1]))
        north, east, *delays = fence(2 * spread * jax.lax.erf_inv(2 * levels[2:6] - 1))
        lots = iter(levels[6:])
        free = [name for name, prior in priors.items() if is_free(prior)]
        density = jax.jit(partial(release.prior_density, priors))  # So that it is traced once.

        def step(old: Parameters, change: Parameters, jacobian: ScalarLike = 1) -> Parameters:
            new = old | change
            jacobian *= jnp.exp(other_data(new) - other_data(old))
            accepted = next(lots) * density(old) < density(new) * jacobian
            return {name: jnp.where(accepted, new[name], old[name]) for name in old}

        degrees = self._degrees(source)
        if "lat" in free and self.region is None:
            source = step(source, {"lat": source["lat"] + degrees * north})
        if "lon" in free and self.region is None:
            degrees /= jnp.cos(jnp.radians(source["lat"]))
            source = step(source, {"lon": source["lon"] + degrees * east})
        for name, delay in zip(release.movable_times(priors), delays, strict=False):
            stretch = jnp.exp(self.hours_per_hour * delay)
            hour = self.detection_hour - stretch * (self.detection_hour - source[name])
            source = step(source, release.retimed(source, name, hour), stretch)
        return source

    def _degrees(self, source: Parameters) -> Scalar:
        middle = source["start_h"] + source.get("duration_h", 0.0) / 2
        return jnp.maximum(self.detection_hour - middle, 0) * self.km_per_hour / KM_PER_DEGREE
