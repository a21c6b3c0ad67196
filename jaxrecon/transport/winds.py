"""One layer of wind on a regular grid."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float

METRES_PER_DEGREE = 111_195.0


class Winds(NamedTuple):
    """Eastward and northward speeds in m/s, linear between nodes and constant beyond them."""

    u: Float[Array, "time lat lon"]
    v: Float[Array, "time lat lon"]
    hours: Float[Array, " time"]
    lats: Float[Array, " lat"]
    lons: Float[Array, " lon"]

    def drift(
        self, hour: Float[Array, " puff"], place: Float[Array, "2 puff"]
    ) -> Float[Array, "2 puff"]:
        """Degrees of longitude and latitude an hour, at (lon, lat)."""
        axes = zip((hour, place[1], place[0]), (self.hours, self.lats, self.lons), strict=True)
        index = [(value - axis[0]) / (axis[1] - axis[0]) for value, axis in axes]
        u, v = (map_coordinates(speed, index, 1, "nearest") for speed in (self.u, self.v))
        return jnp.stack([u / jnp.cos(jnp.radians(place[1])), v]) * 3600 / METRES_PER_DEGREE
