"""A GPU's float32 results against a CPU's in float64. `make gpu` runs them.

They are skipped without a card, unless JAXRECON_TEST_DEVICE=cpu lets the CPU stand in for it.
"""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from unittest import mock

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxrecon
from jaxrecon import sampling
from jaxrecon.analysis.sources import packing
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.bench import dream, sweeps
from jaxrecon.sampling.diagnostics import effective_sample_size
from jaxrecon.sampling.mixture import Mixture
from jaxrecon.sampling.pilot import fit_reference
from jaxrecon.simulate.scalable import comb_lines, comb_spectrum, network_case
from jaxrecon.simulate.source import collections
from jaxrecon.simulate.targets import two_modes

CHANNELS = 250


def use_float64_cpu():
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)


@pytest.fixture(scope="module")
def both():
    """Calls a function here and, at the same time, in a float64 process with no card."""
    if jax.default_backend() != os.environ.get("JAXRECON_TEST_DEVICE", "gpu"):
        pytest.skip("needs a GPU, or JAXRECON_TEST_DEVICE=cpu")
    assert jnp.zeros(()).dtype == np.float32
    with ProcessPoolExecutor(1, get_context("spawn"), use_float64_cpu) as pool:
        assert pool.submit(precision).result() == ("cpu", np.float64)

        def call(function, *arguments):
            reference = pool.submit(function, *arguments)
            return function(*arguments), reference.result()

        yield call


def precision():
    return jax.default_backend(), jnp.zeros(()).dtype


@cache
def case_of(release, model_error):
    case = network_case(11, 640)
    if release == "constant":
        case = replace(case, source=jaxrecon.Source(release, rate=(1e4, 1e11)))
    return replace(case, likelihood=jaxrecon.Likelihood(model_error))


def assert_rounding_only(found, exact):
    """TF32 would miss the median. The rare point on the edge of a step may fall on either side."""
    error = abs(found - exact) / (1 + abs(exact))
    assert np.isfinite(found).all()
    assert np.median(error) < 3e-6
    assert np.quantile(error, 0.999) < 1e-3


def assert_same_moments(found, exact):
    """Of (chain, draw, quantity), within Monte Carlo error."""
    centre = exact.mean((0, 1), keepdims=True)
    for power in (1, 2):
        pair = [(np.asarray(draws, float) - centre) ** power for draws in (found, exact)]
        error = np.sqrt(sum(x.var((0, 1)) / effective_sample_size(x) for x in pair))
        assert (error < 0.25 * pair[1].std((0, 1))).all()  # Or anything would pass.
        assert (abs(pair[0].mean((0, 1)) - pair[1].mean((0, 1))) < 4.5 * error).all()


def assert_same_result(found, exact):
    assert found.attrs["converged"]
    error = np.hypot(found.attrs["log_evidence_error"], exact.attrs["log_evidence_error"])
    assert abs(found.attrs["log_evidence"] - exact.attrs["log_evidence"]) < 5 * error
    found, exact = found["summary"], exact["summary"]
    assert (abs(found["mean"] - exact["mean"]) < 0.1 * exact["sd"]).all()
    np.testing.assert_allclose(found["sd"], exact["sd"], rtol=0.15)


def fitted():
    return jaxrecon.fit_spectrum(comb_spectrum(CHANNELS))


def test_fit_spectrum(both):
    found, exact = both(fitted)
    assert found.attrs["converged"]
    areas = []
    for result in (found, exact):
        peaks, energies = result["peaks"], list(comb_lines(CHANNELS))
        likely = peaks["probability"].values > 0.5
        np.testing.assert_allclose(peaks["energy"][likely], energies, atol=0.3)
        areas.append(result["posterior"]["peak_area"].values[..., likely])
    assert_same_moments(*areas)


def log_likelihoods(case, storage):
    with mock.patch.object(packing, "DENSE_BYTES", 0 if storage == "columns" else 2**40):
        model = prepare(case).model
    positions = np.random.default_rng(0).standard_normal((2**16, len(model.free_names)), "f4")
    path = model.path(on_cpu=jax.default_backend() == "cpu")
    evaluate = eqx.filter_jit(lambda path, x: path.evaluate(x, 1.0).extra.log_likelihood)
    return np.asarray(evaluate(path, jnp.asarray(positions, float)))


@pytest.mark.parametrize("storage", ["dense", "columns"])
@pytest.mark.parametrize("release", ["instant", "constant"])
@pytest.mark.parametrize("model_error", [None, 0.5])
def test_the_source_likelihood(both, model_error, release, storage):
    assert_rounding_only(*both(log_likelihoods, case_of(release, model_error), storage))


def published_shares():
    region, key = sweeps.published_region(CHANNELS), jr.key(0, impl="philox4x32")
    states = eqx.filter_jit(sweeps.start_published)(jr.split(key, 8), region)
    keys = jr.split(jr.fold_in(key, 8), 8)
    return np.asarray(eqx.filter_jit(sweeps.run_published)(keys, states, region, 1200)[1])[:, 200:]


def test_the_published_gibbs_sampler(both):
    assert_same_moments(*both(published_shares))


def mixture_densities(mixture, points):
    mixture, points = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), (mixture, points))
    return np.asarray(jax.jit(jax.vmap(Mixture.log_density, (None, 0)))(mixture, points))


@pytest.mark.parametrize("dim", [5, 20])  # The latter takes a matrix product.
def test_the_mixture_density(both, dim):
    points = dream.exact_draws(np.random.default_rng(0), 4096, dim).astype("f4")
    flat = np.zeros(len(points), "f4")
    mixture = jax.device_get(jax.jit(fit_reference)(jr.key(0), points, flat, flat))
    assert_rounding_only(*both(mixture_densities, mixture, points))


def dream_draws():
    """From starts that are too wide, so that a chain that never moved would show."""
    starts = jnp.asarray(3 * np.random.default_rng(0).normal(size=(2, 256, 4)))
    draws = eqx.filter_jit(dream.sample)(
        jr.key(0, impl="philox4x32"), sampling.Dream(), *starts, 1500
    )
    return np.asarray(draws[:, 500:])


def test_dream(both):
    found, exact = both(dream_draws)
    assert_same_moments(found, exact)
    np.testing.assert_allclose(found.std((0, 1), dtype=float), 1, atol=0.03)


def located(case):
    return jaxrecon.locate(case)


def test_locate(both):
    assert_same_result(*both(located, case_of("instant", None)))


def batched(case):
    """Enough at once for a card to take their pieces in lanes."""
    return jaxrecon.batch([replace(case, fields=jaxrecon.Fields(case.fields))] * 16)


def test_batch(both):
    found, exact = both(batched, case_of("instant", None))
    assert set(found["status"]) == {"done"}, set(found["error"])
    error = np.hypot(found["log_evidence_error"], exact["log_evidence_error"])
    assert (abs(found["log_evidence"] - exact["log_evidence"]) < 5 * error).all()


def annealed():
    target = two_modes()
    return jaxrecon.anneal(target.prior, target.log_likelihood)


def test_anneal(both):
    found, exact = both(annealed)
    assert_same_result(found, exact)
    error = found.attrs["log_evidence"] - two_modes().log_evidence
    assert abs(error) < 5 * found.attrs["log_evidence_error"]


def puff_fields():
    axes = {
        "time": pd.date_range("2020-03-01", periods=5, freq="12h"),
        "lat": range(40, 56),
        "lon": range(30),
    }
    speeds = np.random.default_rng(0).normal(4, 2, (2, 5, 16, 30))
    winds = xr.Dataset({"u": (tuple(axes), speeds[0]), "v": (tuple(axes), speeds[1] - 4)}, axes)
    samples = collections("P", 25, 48, "2020-03-02", 2)
    return jaxrecon.footprints(winds, samples).to_xarray().values


def test_footprints(both):
    found, exact = both(puff_fields)
    np.testing.assert_allclose(found, exact, atol=1e-4 * exact.max())
