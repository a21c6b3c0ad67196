"""The error that a transport model makes in the place and time of the whole plume."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, PRNGKeyArray, Scalar, ScalarLike

from jaxrecon.sampling.xla import fence
from jaxrecon.source.priors import is_free
from jaxrecon.source.releases import Parameters, Priors, Release
from jaxrecon.source.sensitivity import KM_PER_DEGREE

# Of sampled shifts, the farthest are cut. Any site could otherwise borrow the true one's plume.
_CUT_SHARE = 0.01


class Misplacement(eqx.Module):
    """The true source lies off the one that the fields point to, the more so the longer the travel.

    The offsets are jointly Student-t with 4 degrees of freedom. Their scales are `km_per_hour` and
    `hours_per_hour` times the travel time, from the release to `detection_hour`. The
    defaults are an error of 5 % in a wind of 20 km/h.

    Each offset is taken as a Metropolis step under the prior. So both sources have that same prior,
    the evidence does not depend on the offsets, and they can be drawn after the sampling.

    That fails where something else tells of the true source: a candidate site, or other data. Then
    the prior's `bounds` are given, and the sampler holds the true source and the shift from it.
    """

    detection_hour: Scalar
    bounds: dict[str, Float[Array, "2"]] | None = None
    km_per_hour: ScalarLike = 1.0
    hours_per_hour: ScalarLike = 0.05

    def shift_size(self, priors: Priors, release: Release) -> int:
        return 0 if self.bounds is None else 2 + len(release.movable_times(priors))

    def apparent_source(
        self, priors: Priors, release: Release, source: Parameters, shift: Float[Array, " shift"]
    ) -> Parameters:
        """The one that the fields point to. An offset that would leave `bounds` is not taken.

        `shift` is standard normal. Its first two are stretched to Student-t, and the others get
        the variance that is left to the times, given those.
        """
        bounds = self.bounds
        assert bounds is not None
        square = jnp.maximum((shift[:2] ** 2).sum(), 1e-6)
        excess = jnp.expm1(-jnp.log1p((1 - _CUT_SHARE) * jnp.expm1(-square / 2)) / 2)
        east, north = self._degrees(source) * jnp.sqrt(4 * excess / square) * shift[:2]

        def step(old: Parameters, change: Parameters) -> Parameters:
            ends = [(change[name], *bounds[name]) for name in change if name in bounds]
            inside = jnp.stack(
                [(low <= value) & (value <= high) for value, low, high in ends]
            ).all()
            return old | {name: jnp.where(inside, change[name], old[name]) for name in change}

        if "lon" in bounds:
            lon = source["lon"] + east / jnp.cos(jnp.radians(source["lat"]))
            west = bounds["lon"][0]
            lon = jnp.where(bounds["lon"][1] - west < 360, lon, west + (lon - west) % 360)
            source = step(step(source, {"lon": lon}), {"lat": source["lat"] + north})
        delays = shift[2:] * jnp.sqrt(1 + excess)
        for name, delay in zip(release.movable_times(priors), delays, strict=True):
            source = step(source, release.retimed(source, name, self._delayed(source[name], delay)))
        return source

    def true_source(
        self, key: PRNGKeyArray, priors: Priors, release: Release, source: Parameters
    ) -> Parameters:
        levels = fence(jr.uniform(key, (10,), minval=2.0**-24))
        spread = jax.lax.rsqrt(-jnp.log(levels[0] * levels[1]))
        north, east, *delays = fence(2 * spread * jax.lax.erf_inv(2 * levels[2:6] - 1))
        lots = iter(levels[6:])
        free = [name for name, prior in priors.items() if is_free(prior)]
        density = jax.jit(partial(release.prior_density, priors))  # So that it is traced once.

        def step(old: Parameters, change: Parameters, jacobian: ScalarLike = 1) -> Parameters:
            new = old | change
            accepted = next(lots) * density(old) < density(new) * jacobian
            return {name: jnp.where(accepted, new[name], old[name]) for name in old}

        degrees = self._degrees(source)
        if "lat" in free:
            source = step(source, {"lat": source["lat"] + degrees * north})
        if "lon" in free:
            degrees /= jnp.cos(jnp.radians(source["lat"]))
            source = step(source, {"lon": source["lon"] + degrees * east})
        for name, delay in zip(release.movable_times(priors), delays, strict=False):
            change = release.retimed(source, name, self._delayed(source[name], delay))
            source = step(source, change, jnp.exp(self.hours_per_hour * delay))
        return source

    def _delayed(self, hour: Scalar, delay: Scalar) -> Scalar:
        travel = self.detection_hour - hour
        return self.detection_hour - jnp.exp(delay * self.hours_per_hour) * travel

    def _degrees(self, source: Parameters) -> Scalar:
        middle = source["start_h"] + source.get("duration_h", 0.0) / 2
        return jnp.maximum(self.detection_hour - middle, 0) * self.km_per_hour / KM_PER_DEGREE
