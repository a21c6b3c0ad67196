"""A seismic or infrasound origin, as a term of the likelihood."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Scalar

from jaxrecon.source.releases import Parameters
from jaxrecon.source.sensitivity import KM_PER_DEGREE

_FAR = 20.0**2  # Squared sds, past which the fall slows so that float32 keeps the samples' terms.


class ErrorEllipse(eqx.Module):
    """The normal density, per km^2, of an epicentre that was reported for the source.

    `major_km` and `minor_km` are one sd. `strike` is the major axis, in degrees east of north.
    """

    lon: Scalar
    lat: Scalar
    major_km: Scalar
    minor_km: Scalar
    strike: Scalar

    def __call__(self, parameters: Parameters) -> Scalar:
        north = KM_PER_DEGREE * (parameters["lat"] - self.lat)
        east = KM_PER_DEGREE * ((parameters["lon"] - self.lon + 180) % 360 - 180)
        east *= jnp.cos(jnp.radians((parameters["lat"] + self.lat) / 2))
        sine, cosine = jnp.sin(jnp.radians(self.strike)), jnp.cos(jnp.radians(self.strike))
        square = ((north * cosine + east * sine) / self.major_km) ** 2
        square += ((east * cosine - north * sine) / self.minor_km) ** 2
        square = jnp.minimum(square, _FAR) + _FAR * jnp.log(jnp.maximum(square / _FAR, 1))
        return -square / 2 - jnp.log(2 * jnp.pi * self.major_km * self.minor_km)


class NotBefore(eqx.Module):
    """1 for a release that starts at `hour` or later, and otherwise 0."""

    hour: Scalar

    def __call__(self, parameters: Parameters) -> Scalar:
        return jnp.where(parameters["start_h"] >= self.hour, 0.0, -jnp.inf)
