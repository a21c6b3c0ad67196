"""The likelihoods, priors and look-up, against plain formulas."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from jaxrecon.analysis.sources import packing
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.source.published_errors import log_normal_cdf
from jaxrecon.source.samples import Samples
from jaxrecon.source.transport_errors import TransportErrors
from small_case import published_log_likelihood, small_case, small_fields, small_samples


def prior_draws(model, count):
    return jr.normal(jr.key(0), (count, len(model.free_names)))


@pytest.fixture(params=["dense", "columns"])
def layout(request, monkeypatch):
    if request.param == "columns":
        monkeypatch.setattr(packing, "DENSE_BYTES", 0)


@pytest.mark.parametrize("p_h1", [1.0, 0.7])
def test_the_published_likelihood_is_scipys(p_h1):
    model = prepare(small_case(p_h1=p_h1)).model
    positions = prior_draws(model, 500)
    concentration = np.asarray(jax.vmap(model.source)(positions)[1], float)[:, :6]
    exact = published_log_likelihood(small_samples(), concentration, p_h1=p_h1)
    np.testing.assert_allclose(jax.vmap(model)(positions), exact, rtol=1e-4, atol=1e-4)


def test_eq_19_is_the_integral_of_eqs_17_and_18():
    def integrand(sigma, s=0.2, alpha=1 / np.pi):
        return (
            stats.norm.pdf(0.9, 0.4, sigma)
            * 2
            * alpha
            * (s / sigma) ** 2
            * np.exp(-alpha * (s / sigma) ** 2)
            / sigma
        )

    model = prepare(small_case(model_error=0.0)).model
    term = model.errors.log_terms(model.samples, jnp.full(16, 0.4), {})[0]
    assert term == pytest.approx(np.log(integrate.quad(integrand, 0, np.inf)[0]), abs=1e-5)


def test_a_non_detection_far_below_the_prediction_is_finite():
    z = np.linspace(-60, 8, 1000)
    np.testing.assert_allclose(
        log_normal_cdf(jnp.asarray(z)), special.log_ndtr(z), rtol=2e-6, atol=2e-6
    )
    assert log_normal_cdf(jnp.asarray(-50.0)) == pytest.approx(-1254.83, abs=0.01)


@given(st.sampled_from([0.0, 0.03, 1.0, 300.0]), st.floats(0.3, 2), st.floats(0, 2))
def test_the_default_errors_are_one_normalised_distribution(concentration, scale, background):
    def probability(value, detected):
        ones = jnp.ones(len(value))
        samples = Samples(
            ones > 0,
            (ones > 0) & detected,
            jnp.asarray(value),
            0 * ones,
            0.2 * ones,
            background * ones,
            0.8 * ones,
        )
        terms = TransportErrors().log_terms(
            samples, concentration * ones, {"error_scale": jnp.asarray(scale)}
        )
        return np.exp(np.asarray(terms, float))

    value = np.geomspace(0.01, 1e12, 20_001) - 0.1
    cdf = probability(value, False)
    np.testing.assert_allclose(
        cdf - cdf[0],
        integrate.cumulative_trapezoid(probability(value, True), value, initial=0),
        atol=1e-4,
    )
    assert cdf[-1] > 0.995
    median = np.interp(0.5, cdf, value)
    assert median == pytest.approx(concentration + background, rel=0.01, abs=1e-3)


@pytest.mark.parametrize("release", ["instant", "constant"])
@pytest.mark.parametrize("model_error", [None, 0.2])
def test_gradients_are_right_and_data_are_arguments(release, model_error):
    with jax.enable_x64():
        model = prepare(small_case(release=release, model_error=model_error)).model
        positions = prior_draws(model, 20)
        gradient = jax.jit(jax.vmap(jax.grad(model)))(positions)
        step = 1e-7 * jr.normal(jr.key(1), positions.shape)
        batch = jax.jit(lambda model, positions: jax.vmap(model)(positions))
        change = (batch(model, positions + step) - batch(model, positions - step)) / 2
        np.testing.assert_allclose((gradient * step).sum(1), change, rtol=1e-3, atol=1e-12)
        constants = batch.trace(model, positions).jaxpr.consts
        assert all(np.size(constant) < 16 for constant in constants)


@pytest.mark.parametrize("release", ["instant", "constant"])
def test_the_reported_source_has_the_priors_of_eqs_11_to_14(release):
    """Through the strength's rotation, and a misplacement large enough to show an imbalance."""
    fields = small_fields().assign_coords(lat=np.linspace(0, 84, 7))
    model = prepare(small_case(fields=fields, release=release, model_error=None)).model
    model = replace(
        model, misplacement=replace(model.misplacement, km_per_hour=50.0, hours_per_hour=0.3)
    )
    positions = prior_draws(model, 40_000)
    draws = jax.jit(jax.vmap(model.draw_parameters))(jr.split(jr.key(1), len(positions)), positions)
    apparent = jax.vmap(model.source)(positions)[0]
    assert all((draws[name] != apparent[name]).mean() > 0.2 for name in ("lon", "lat", "start_h"))
    levels = [
        (draws["lon"] - 10) / 8,
        np.sin(np.radians(draws["lat"])) / np.sin(np.radians(84)),
        draws["start_h"] / 12,
    ]
    if release == "instant":
        levels.append((draws["log10_amount"] - 11) / 3)
    else:
        levels += [
            (draws["log10_rate"] - 6) / 4,
            (draws["stop_h"] - draws["start_h"]) / (12 - draws["start_h"]),
        ]
    assert min(stats.kstest(level, "uniform").pvalue for level in levels) > 1e-4
    assert abs(np.corrcoef(levels) - np.eye(len(levels))).max() < 0.025


@pytest.mark.parametrize(
    ("name", "distribution", "exact"),
    [
        ("lon", dist.Normal(11.0, 2.0), stats.truncnorm(-0.5, 3.5, 11, 2)),
        ("lon", dist.Normal(-347.0, 0.5), stats.norm(13, 0.5)),
        ("lat", dist.Normal(43.0, 0.001), stats.norm(43, 0.001)),
        ("start_h", dist.Gamma(3.0, 4.0), stats.gamma(3, scale=0.25)),
        ("start_h", dist.Uniform(2.0, 3.0), stats.uniform(2, 1)),
        ("amount", dist.LogNormal(40.0, 1.0), stats.norm(40 / np.log(10), 1 / np.log(10))),
    ],
)
def test_a_numpyro_distribution_replaces_a_prior(name, distribution, exact):
    case = replace(small_case(amount=None), priors={name: distribution})
    prior = prepare(case).model.priors["log10_amount" if name == "amount" else name]
    for level in (0.001, 0.3, 0.999):
        assert prior.quantile(jnp.asarray(level)) == pytest.approx(
            exact.ppf(level), abs=0.01 * exact.std()
        )


@pytest.mark.usefixtures("layout")
@pytest.mark.parametrize("release", ["instant", "constant"])
def test_the_look_up_is_eq_29(release):
    rng = np.random.default_rng(0)
    fields = small_fields()
    fields *= rng.random(fields.shape) < 0.3
    model = prepare(
        small_case(fields=fields, release=release, lon=(11.2, 16.7), lat=(41, 46))
    ).model
    draws, concentration = jax.jit(jax.vmap(model.source))(prior_draws(model, 300))
    draws = {name: np.array(values, float) for name, values in draws.items()}
    at_sites = (
        fields.astype(float).interp(lon=("draw", draws["lon"]), lat=("draw", draws["lat"])).values
    )
    steps, start = np.arange(12)[:, None], draws["start_h"]
    if release == "instant":
        amounts = (steps == np.floor(start)) * 10 ** draws["log10_amount"]
    else:
        hours = np.minimum(start + draws["duration_h"], steps + 1) - np.maximum(start, steps)
        amounts = hours.clip(min=0) * 3600 * 10 ** draws["log10_rate"]
    exact = 1e3 * (at_sites * amounts).sum(1).T
    np.testing.assert_allclose(concentration[:, :6], exact, rtol=2e-3, atol=1e-5 * exact.mean())
    np.testing.assert_array_equal(concentration[:, :6] == 0, exact == 0)


@pytest.mark.usefixtures("layout")
def test_a_weak_tail_survives_between_two_strong_pulses():
    fields = small_fields().isel(lat=0, lon=0, drop=True)
    fields[:] = [1e-12, 3e-12, 1e-22, 2e-22, 3e-22, 0, 0, 1e-12, 0, 0, 0, 0]
    sensitivity = prepare(small_case(fields=fields, release="constant")).model.sensitivity
    site = (jnp.zeros(()),) * 2
    for start, duration, exact in [
        (2.5, 2.0, 4e-22),
        (3.25, 1e-6, 2e-28),
        (5.1, 1.8, 0),
        (9, 3, 0),
    ]:
        found = sensitivity.integral(site, jnp.asarray(start, float), jnp.asarray(duration, float))
        assert found[0] == pytest.approx(exact, rel=1e-3, abs=0)


def test_column_storage_grows_with_the_plumes_and_not_the_grid(monkeypatch):
    monkeypatch.setattr(packing, "DENSE_BYTES", 0)
    fields = small_fields() * 0
    fields[:, 2:5, 3, 3] = 1e-15
    storage = prepare(small_case(fields=fields, release="constant")).model.sensitivity.storage
    assert int(storage.run_start.max()) == 6 * 3
