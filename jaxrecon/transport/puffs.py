"""Sensitivity fields from Gaussian puffs that run backwards from a sample (Yee, Eq. 28)."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import erf, ndtr
from jaxtyping import Array, Float, Scalar, ScalarLike

from jaxrecon.transport.winds import METRES_PER_DEGREE, Winds, wrapped

# Of a cell. The grid sums a puff that is this wide to within 0.2 %, wherever its centre lies.
_NARROWEST = 0.6


class Receptor(NamedTuple):
    lon: Scalar
    lat: Scalar
    start_h: Scalar
    stop_h: Scalar


class PuffModel(eqx.Module):
    """Puffs that fill one mixed layer, widen in proportion to their age, and decay.

    A puff of age a at distance r gives 2^(-a / half-life) exp(-r^2 / 2 s^2) / (2 pi s^2 depth),
    with s = initial_sigma + growth a. They leave the station evenly through its collection.
    """

    mixing_depth_m: ScalarLike = 1500.0
    initial_sigma_m: ScalarLike = 20_000.0
    growth_m_per_h: ScalarLike = 4000.0
    half_life_h: ScalarLike = float("inf")
    num_puffs: int = eqx.field(static=True, default=24)

    def footprint(
        self,
        winds: Winds,
        receptor: Receptor,
        hours: Float[Array, "time moment"],
        lats: Float[Array, " lat"],
        lons: Float[Array, " lon"],
    ) -> Float[Array, "time lat lon"]:
        """The sample's mean concentration per unit amount released, in m^-3.

        Each step's is the mean over its moments. `hours` ascend, up to the end of the collection
        or beyond, and the puffs move from one to the next by the midpoint rule.
        """
        share = (jnp.arange(self.num_puffs) + 0.5) / self.num_puffs
        born = receptor.start_h + share * (receptor.stop_h - receptor.start_h)

        def move(carry: tuple[Array, Array], hour: Scalar) -> tuple[tuple[Array, Array], Array]:
            place, now = carry
            lapse = jnp.maximum(now - hour, 0)
            halfway = place - lapse[None] / 2 * winds.drift(now, place)
            place = _over_the_pole(place - lapse[None] * winds.drift(now - lapse / 2, halfway))
            return (place, now - lapse), place

        station = jnp.stack([receptor.lon, receptor.lat])[:, None] + jnp.zeros((2, self.num_puffs))
        places = jax.lax.scan(move, (station, born), hours.ravel(), reverse=True)[1]
        lon, lat = (places[:, axis].reshape(len(hours), -1) for axis in range(2))
        age = (born[None, None] - hours[..., None]).reshape(len(hours), -1)
        return jax.lax.map(
            lambda step: self._mean(lon[step], lat[step], age[step], lats, lons),
            jnp.arange(len(hours)),
        )

    def _mean(self, lon: Array, lat: Array, age: Array, lats: Array, lons: Array) -> Array:
        """A Gaussian in latitude times one in longitude, so that the sum is a matrix product."""
        mass = (age > 0) * jnp.exp2(-jnp.maximum(age, 0) / self.half_life_h) / age.size
        sigma = self.initial_sigma_m + self.growth_m_per_h * jnp.maximum(age, 0)
        north = jnp.maximum(sigma / METRES_PER_DEGREE, _NARROWEST * (lats[1] - lats[0]))
        # The mean of cos(latitude) over the puff's part on this side of the pole.
        cosine, arc = jnp.cos(jnp.radians(lat)), jnp.radians(north)
        cosine = cosine * ndtr(cosine / arc) + arc * _bell(cosine / arc)
        east = jnp.maximum(sigma / METRES_PER_DEGREE / cosine, _NARROWEST * (lons[1] - lons[0]))
        kept = erf(180 / 2**0.5 / east)  # Within one turn of longitude.
        volume = north * east * cosine * METRES_PER_DEGREE**2 * self.mixing_depth_m * kept
        along_lat = (mass / volume)[:, None] * _bell((lats[None] - lat[:, None]) / north[:, None])
        along_lon = _bell(wrapped(lons[None] - lon[:, None]) / east[:, None])
        return jnp.matmul(along_lat.T, along_lon, precision="highest")


def _bell(x: Array) -> Array:
    return jnp.exp(-(x**2) / 2) / (2 * jnp.pi) ** 0.5


def _over_the_pole(place: Array) -> Array:
    lon, lat = place
    return jnp.where(abs(lat[None]) > 90, jnp.stack([lon + 180, 180 * jnp.sign(lat) - lat]), place)
