"""Sensitivity fields from Gaussian puffs that run backwards from a sample (Yee, Eq. 28)."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar, ScalarLike

from jaxrecon.transport.winds import METRES_PER_DEGREE, Winds


class Receptor(NamedTuple):
    lon: Scalar
    lat: Scalar
    start_h: Scalar
    stop_h: Scalar


class PuffModel(eqx.Module):
    """Puffs that fill one mixed layer and widen in proportion to their age. Nothing decays."""

    mixing_depth_m: ScalarLike = 1500.0
    initial_sigma_m: ScalarLike = 20_000.0
    growth_m_per_h: ScalarLike = 4000.0
    num_puffs: int = eqx.field(static=True, default=24)

    def footprint(
        self,
        winds: Winds,
        receptor: Receptor,
        hours: Float[Array, " time"],
        lats: Float[Array, " lat"],
        lons: Float[Array, " lon"],
    ) -> Float[Array, "time lat lon"]:
        """The sample's mean concentration per unit amount released, in m^-3.

        `hours` ascend, up to the end of the collection or beyond.
        """
        share = (jnp.arange(self.num_puffs) + 0.5) / self.num_puffs
        born = receptor.start_h + share * (receptor.stop_h - receptor.start_h)

        def step_back(carry: tuple[Array, Array], hour: Scalar) -> tuple[tuple, Array]:
            place, now = carry
            lapse = jnp.maximum(now - hour, 0)
            halfway = place - lapse[None] / 2 * winds.drift(now, place)
            place -= lapse[None] * winds.drift(now - lapse / 2, halfway)
            return (place, now - lapse), self._deposit(place, born - hour, lats, lons)

        station = jnp.stack([receptor.lon, receptor.lat])[:, None] + jnp.zeros((2, self.num_puffs))
        return jax.lax.scan(step_back, (station, born), hours, reverse=True)[1]

    def _deposit(self, place: Array, age: Array, lats: Array, lons: Array) -> Array:
        sigma = self.initial_sigma_m + self.growth_m_per_h * jnp.maximum(age, 0)
        peak = (age > 0) / (2 * jnp.pi * sigma**2 * self.mixing_depth_m * self.num_puffs)
        lon, lat = place[:, :, None]
        per_degree = METRES_PER_DEGREE / sigma[:, None]
        east = (lons[None] - lon) * per_degree * jnp.cos(jnp.radians(lat))
        north = (lats[None] - lat) * per_degree
        along_lat = peak[:, None] * jnp.exp(-(north**2) / 2)
        return jnp.matmul(along_lat.T, jnp.exp(-(east**2) / 2), precision="highest")
