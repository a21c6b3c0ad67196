"""One layer of wind on a regular grid."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float

METRES_PER_DEGREE = 111_195.0
_LEAST_COSINE = 1e-3  # Of the latitude, within 6 km of a pole.


class Winds(NamedTuple):
    """Eastward and northward speeds in m/s, linear between nodes and constant beyond them.

    A global grid repeats its first longitude, 360 degrees on, as its last.
    """

    u: Float[Array, "time lat lon"]
    v: Float[Array, "time lat lon"]
    hours: Float[Array, " time"]
    lats: Float[Array, " lat"]
    lons: Float[Array, " lon"]

    def drift(
        self, hour: Float[Array, " puff"], place: Float[Array, "2 puff"]
    ) -> Float[Array, "2 puff"]:
        """Degrees of longitude and latitude an hour, at (lon, lat)."""
        lon = wrapped(place[0], (self.lons[0] + self.lons[-1]) / 2)
        axes = zip((hour, place[1], lon), (self.hours, self.lats, self.lons), strict=True)
        index = [(value - axis[0]) / _spacing(axis) for value, axis in axes]
        u, v = (map_coordinates(speed, index, 1, "nearest") for speed in (self.u, self.v))
        cosine = jnp.maximum(jnp.cos(jnp.radians(place[1])), _LEAST_COSINE)
        return jnp.stack([u / cosine, v]) * 3600 / METRES_PER_DEGREE


def wrapped(lon: Array, centre: Array | float = 0.0) -> Array:
    """In the turn that is centred on `centre`."""
    return lon - 360 * jnp.round((lon - centre) / 360)


def _spacing(axis: Array) -> Array:
    return (axis[-1] - axis[0]) / (axis.size - 1)
