"""The backward puff model against closed forms and a forward run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

from jaxrecon.transport import PuffModel, Receptor, Winds

METRES = 111_195.0
HOURS, LATS, LONS = np.arange(0.5, 24), np.linspace(-6, 6, 121), np.linspace(-12, 4, 161)
RECEPTOR = Receptor(*map(jnp.asarray, (0.0, 0.0, 18.0, 24.0)))
MODEL = PuffModel()


def footprint(u, hours=HOURS[:, None], model=MODEL):
    axes = [jnp.array(ends) for ends in ([0.0, 24.0], [-6.0, 6.0], [-12.0, 4.0])]
    winds = Winds(jnp.broadcast_to(jnp.asarray(u), (2, 2, 2)), jnp.zeros((2, 2, 2)), *axes)
    return np.asarray(model.footprint(winds, RECEPTOR, *map(jnp.asarray, (hours, LATS, LONS))))


def drifting_gaussians(hours, depth=1500, sigma=20e3, growth=4e3, half_life=np.inf):
    age = (np.linspace(18, 24, 121)[:, None] - hours).reshape(-1, 1, 1)
    sigma = sigma + growth * age
    along = 0.5 ** (age / half_life) * stats.norm.pdf(LONS * METRES, -8 * 3600 * age, sigma)
    return (along * stats.norm.pdf(LATS[:, None] * METRES, 0, sigma)).mean(0) / depth


def test_a_uniform_wind_gives_the_mean_of_drifting_gaussians():
    exact = drifting_gaussians(HOURS[5])
    np.testing.assert_allclose(footprint(8.0)[5], exact, atol=0.005 * exact.max())


def test_depth_growth_and_decay_in_a_step_that_is_the_mean_of_its_moments():
    moments = np.arange(0.25, 24, 0.5).reshape(8, 6)
    field = footprint(8.0, moments, PuffModel(600.0, 30e3, 1e3, 9.0))[2]
    exact = drifting_gaussians(np.arange(6.05, 9, 0.1), 600, 30e3, 1e3, 9)
    np.testing.assert_allclose(field, exact, atol=0.01 * exact.max())


def test_mass_is_conserved_and_an_accelerating_wind_is_followed():
    field = footprint(np.array([0.0, 12.0])[:, None, None])
    mass = field.sum((1, 2)) * (0.1 * METRES) ** 2 * 1500
    np.testing.assert_allclose(mass, np.clip((24 - HOURS) / 6, 0, 1), atol=0.005)
    travelled = 3600 * 0.25 * (np.linspace(18, 24, 601) ** 2 - HOURS[2] ** 2).mean()
    np.testing.assert_allclose(
        np.average(LONS, weights=field[2].sum(0)), -travelled / METRES, rtol=0.002
    )


def test_mass_is_conserved_on_coarse_cells_over_the_pole_and_the_dateline():
    """The air turns about an axis through the equator, at 20 m/s."""
    lats, lons = np.linspace(-90, 90, 181), np.linspace(-180, 180, 361)
    lat, lon = np.radians(np.meshgrid(lats, lons, indexing="ij"))
    speeds = [np.stack([speed] * 2) for speed in (20 * np.sin(lat) * np.sin(lon), 20 * np.cos(lon))]
    winds = Winds(*map(jnp.asarray, (*speeds, np.array([0.0, 96]), lats, lons)))
    receptor = Receptor(*map(jnp.asarray, (180.0, 60.0, 95.0, 96.0)))
    hours = np.arange(0.25, 95, 0.5).reshape(-1, 2)
    field = np.asarray(MODEL.footprint(winds, receptor, *map(jnp.asarray, (hours, lats, lons[1:]))))
    areas = np.diff(np.sin(np.radians(np.r_[-90, lats[1:] - 0.5, 90]))) * METRES**2 * 180 / np.pi
    np.testing.assert_allclose(1500 * field.sum(2) @ areas, 1, atol=0.03)
    row, column = np.unravel_index(field[0].argmax(), field[0].shape)
    assert lats[row] == pytest.approx(120 - 95 * 3600 * 20 / METRES, abs=1)
    assert lons[1:][column] == pytest.approx(0, abs=3)


def whirl(hour, lon, lat):
    """Solid rotation about 10 E, 45 N, in a drift that turns. It neither shears nor diverges."""
    x, y = (lon - 10) * METRES * np.cos(np.radians(45)), (lat - 45) * METRES
    return 5 + 3 * np.cos(hour / 6) - 1e-5 * y, 2 * np.sin(hour / 6) + 1e-5 * x


def forward_run(source, hour, collection):
    """A unit release's centre at each time of the collection."""

    def drift(time, place):
        u, v = whirl(time, *place)
        return np.array([u / np.cos(np.radians(place[1])), v]) * 3600 / METRES

    return integrate.solve_ivp(
        drift, (hour, collection[-1]), source, t_eval=collection, rtol=1e-8
    ).y


@pytest.mark.parametrize(("late", "agrees"), [(0.0, True), (2.0, False)])
def test_a_backward_field_is_the_forward_concentration_at_the_station(late, agrees):
    """The duality of Eq. 28. Winds whose clock is wrong must fail it."""
    axes = np.arange(0, 37.0), np.arange(38, 52.1, 0.5), np.arange(0, 20.1, 0.5)
    hour, lat, lon = np.meshgrid(*axes, indexing="ij")
    winds = Winds(*map(jnp.asarray, (*whirl(hour + late, lon, lat), *axes)))
    collection = np.linspace(24, 36, 241)
    station = forward_run([7.0, 44.0], 4.25, collection)[:, 120]
    receptor = Receptor(*map(jnp.asarray, (*station, 24.0, 36.0)))
    hours = np.arange(0.25, 36, 0.5)
    field = jax.jit(MODEL.footprint)(
        winds, receptor, *map(jnp.asarray, (hours[:, None], *axes[1:]))
    )

    errors = []
    for step, row, column in [(8, 12, 14), (8, 13, 14), (8, 12, 12), (14, 11, 16), (2, 13, 13)]:
        lon, lat = forward_run([axes[2][column], axes[1][row]], hours[step], collection)
        east = (lon - station[0]) * np.cos(np.radians(station[1]))
        sigma = 20e3 + 4e3 * (collection - hours[step])
        density = stats.norm.pdf(np.array([east, lat - station[1]]) * METRES, 0, sigma).prod(0)
        errors.append(float(field[step, row, column]) / (density.mean() / 1500) - 1)
    assert (np.abs(errors).max() < 0.04) == agrees, errors
