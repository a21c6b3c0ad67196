"""The backward puff model against closed forms."""

import jax.numpy as jnp
import numpy as np
from scipy import stats

from jaxrecon.transport import PuffModel, Receptor, Winds

METRES = 111_195.0
HOURS, LATS, LONS = np.arange(0.5, 24), np.linspace(-6, 6, 121), np.linspace(-12, 4, 161)
RECEPTOR = Receptor(*map(jnp.asarray, (0.0, 0.0, 18.0, 24.0)))


def footprint(u):
    axes = [jnp.array(ends) for ends in ([0.0, 24.0], [-6.0, 6.0], [-12.0, 4.0])]
    winds = Winds(jnp.broadcast_to(jnp.asarray(u), (2, 2, 2)), jnp.zeros((2, 2, 2)), *axes)
    return np.asarray(
        PuffModel().footprint(winds, RECEPTOR, *map(jnp.asarray, (HOURS[:, None], LATS, LONS)))
    )


def test_a_uniform_wind_gives_the_mean_of_drifting_gaussians():
    age = np.linspace(18, 24, 601)[:, None, None] - HOURS[5]
    sigma = 20e3 + 4e3 * age
    along = stats.norm.pdf(LONS * METRES, -8 * 3600 * age, sigma)
    exact = (along * stats.norm.pdf(LATS[:, None] * METRES, 0, sigma)).mean(0) / 1500
    np.testing.assert_allclose(footprint(8.0)[5], exact, atol=0.005 * exact.max())


def test_mass_is_conserved_and_an_accelerating_wind_is_followed():
    field = footprint(np.array([0.0, 12.0])[:, None, None])
    mass = field.sum((1, 2)) * (0.1 * METRES) ** 2 * 1500
    np.testing.assert_allclose(mass, np.clip((24 - HOURS) / 6, 0, 1), atol=0.005)
    travelled = 3600 * 0.25 * (np.linspace(18, 24, 601) ** 2 - HOURS[2] ** 2).mean()
    np.testing.assert_allclose(
        np.average(LONS, weights=field[2].sum(0)), -travelled / METRES, rtol=0.002
    )
