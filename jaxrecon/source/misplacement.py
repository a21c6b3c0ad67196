"""The error that a transport model makes in the position of the whole plume."""

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import PRNGKeyArray, Scalar, ScalarLike

from jaxrecon.source.releases import Parameters, Priors

_KM_PER_DEGREE = 111.195


class Misplacement(eqx.Module):
    """The true site lies off the site that the fields point to, the more so the longer the travel.

    The offset is Student-t with 4 degrees of freedom, and its scale is `km_per_hour` times the time
    from the middle of the release to `detection_hour`. It is taken as one Metropolis step under the
    prior. So both sites have that same prior, the evidence does not depend on the offset, and it
    can be drawn after the sampling.
    """

    detection_hour: Scalar
    km_per_hour: ScalarLike = 1.0

    def true_site(self, key: PRNGKeyArray, priors: Priors, parameters: Parameters) -> Parameters:
        size_key, direction_key, accept_key = jr.split(key, 3)
        middle = parameters["start_h"] + parameters.get("duration_h", 0.0) / 2
        km = self.km_per_hour * jnp.maximum(self.detection_hour - middle, 0)
        size = km / _KM_PER_DEGREE * jax.lax.rsqrt(jr.exponential(size_key, (2,)).mean())
        north, east = size * jr.normal(direction_key, (2,))
        lots = jr.uniform(accept_key, (2,))

        def moved(name: str, offset: Scalar, lot: Scalar) -> Scalar:
            old, density = parameters[name], jax.grad(priors[name].cdf)
            new = old + offset
            return jnp.where(lot * density(old) < density(new), new, old)

        lat = moved("lat", north, lots[0])
        return {"lat": lat, "lon": moved("lon", east / jnp.cos(jnp.radians(lat)), lots[1])}
