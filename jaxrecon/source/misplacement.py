"""The error that a transport model makes in the place and time of the whole plume."""

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import PRNGKeyArray, Scalar, ScalarLike

from jaxrecon.sampling.variates import fence
from jaxrecon.source.priors import Fixed
from jaxrecon.source.releases import Parameters, Priors, Release

_KM_PER_DEGREE = 111.195


class Misplacement(eqx.Module):
    """The true source lies off the one that the fields point to, the more so the longer the travel.

    The offsets are jointly Student-t with 4 degrees of freedom. Their scales are `km_per_hour` and
    `hours_per_hour` times the travel time, from the release to `detection_hour`. The
    defaults are an error of 5 % in a wind of 20 km/h.

    Each offset is taken as a Metropolis step under the prior. So both sources have that same prior,
    the evidence does not depend on the offsets, and they can be drawn after the sampling.
    """

    detection_hour: Scalar
    km_per_hour: ScalarLike = 1.0
    hours_per_hour: ScalarLike = 0.05

    def true_source(
        self, key: PRNGKeyArray, priors: Priors, release: Release, source: Parameters
    ) -> Parameters:
        levels = fence(jr.uniform(key, (10,), minval=2.0**-24))
        spread = jax.lax.rsqrt(-jnp.log(levels[0] * levels[1]))
        north, east, *delays = fence(2 * spread * jax.lax.erf_inv(2 * levels[2:6] - 1))
        lots = iter(levels[6:])
        free = [name for name, prior in priors.items() if not isinstance(prior, Fixed)]

        @jax.jit  # So that it is traced once.
        def density(source: Parameters) -> Scalar:
            each = [jax.grad(priors[name].cdf)(source[name]) for name in free]
            return jnp.prod(jnp.stack(each)) / release.prior_mass(priors, source)

        def step(old: Parameters, change: Parameters, jacobian: ScalarLike = 1) -> Parameters:
            new = old | change
            accepted = next(lots) * density(old) < density(new) * jacobian
            return {name: jnp.where(accepted, new[name], old[name]) for name in old}

        middle = source["start_h"] + source.get("duration_h", 0.0) / 2
        degrees = self.km_per_hour * jnp.maximum(self.detection_hour - middle, 0) / _KM_PER_DEGREE
        if "lat" in free:
            source = step(source, {"lat": source["lat"] + degrees * north})
        if "lon" in free:
            degrees /= jnp.cos(jnp.radians(source["lat"]))
            source = step(source, {"lon": source["lon"] + degrees * east})
        for name, delay in zip(release.movable_times(free), delays, strict=False):
            stretch = jnp.exp(self.hours_per_hour * delay)
            hour = self.detection_hour - stretch * (self.detection_hour - source[name])
            source = step(source, release.retimed(source, name, hour), stretch)
        return source
