"""Whole inferences inside a user's transformations, their gradients, and what importing does."""

import re
import subprocess
import sys
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS
from scipy import stats

import jaxrecon
from jaxrecon import sampling, source
from jaxrecon.simulate.spectrum import simulate_spectrum
from small_case import HOURS, plain_answer, small_case, small_fields, small_samples

PUBLIC = ["jaxrecon", "jaxrecon.plots", "jaxrecon.examples", "jaxrecon.sampling", "jaxrecon.source"]
PUBLIC += ["jaxrecon.spectrum.collapsed", "jaxrecon.spectrum.published"]
STRENGTHS = {"instant": {"log10_amount": (11, 14)}, "constant": {"log10_rate": (6, 10)}}
CENTRES = 400 + 0.4 * np.arange(200)
slow = partial(pytest.param, marks=pytest.mark.slow)


def inside_everything(function, data):
    """`function(key, row)` for each of (device, step, lane), in jit, shard_map, scan and vmap."""

    def on_device(keys, data):
        step = jax.vmap(function)
        return jax.lax.scan(lambda _, both: (None, step(*both)), None, (keys, data))[1]

    mesh, split = jax.sharding.Mesh(jax.devices()[:1], ("d",)), jax.P("d")
    sharded = jax.shard_map(on_device, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    return jax.jit(sharded)(jr.split(jr.key(0), data.shape[:2]), data)


def array_model(release="instant", model_error=0.2, fields=None, values=None):
    table = small_samples()
    samples = source.Samples.of(
        table["detected"].values,
        table["value"].values if values is None else values,
        0.3,
        table["uncertainty"].values,
        0.05,
        0.8,
    )
    return source.build_model(
        small_fields().values if fields is None else fields,
        samples,
        hours=HOURS,
        lon=(10, 18),
        lat=(40, 46),
        model_error=model_error,
        unit_factor=1e3,
        **STRENGTHS[release],
    )


@pytest.mark.parametrize("x64", [slow(False), True])
def test_annealing_inside_every_transformation(x64):
    def both(key, y):
        path = sampling.Path(sampling.StandardNormal(2), lambda x: -2 * ((x - y) ** 2).sum())
        schedule = sampling.Schedule(jnp.linspace(0.05, 1, 20) ** 2)
        particles = sampling.anneal(key, path, schedule, sampling.Mover(), 2000)
        fitted = sampling.infer(key, path, num_rounds=2, round_size=512, num_chains=4096)
        return sampling.evidence(particles.log_weight).log_evidence, fitted

    data = np.array([[0.0, 0.5], [1.0, 2.0]])
    with jax.enable_x64(x64):
        annealed, fitted = jax.device_get(inside_everything(both, jnp.asarray(data)))
    exact = 2 * (stats.norm.logpdf(data, 0, 1.25**0.5) + np.log(np.pi / 2) / 2)
    assert annealed.dtype == fitted.position.dtype == ("f8" if x64 else "f4")
    np.testing.assert_allclose(annealed, exact, atol=0.12)
    np.testing.assert_allclose(fitted.log_evidence, exact, atol=0.04)
    np.testing.assert_allclose(fitted.position.mean((2, 3)), 0.8 * data, atol=0.05)


@pytest.mark.parametrize(("release", "x64"), [("instant", True), ("constant", False)])
@pytest.mark.slow
def test_an_inversion_from_arrays_inside_every_transformation(release, x64):
    def invert(key, fields):
        return source.infer(key, array_model(release, fields=fields), num_rounds=5)

    with jax.enable_x64(x64):
        fields = jnp.broadcast_to(small_fields().values, (1, 2, *small_fields().shape))
        found = jax.device_get(inside_everything(invert, fields))
    exact = plain_answer(release)
    assert found.log_evidence.dtype == ("f8" if x64 else "f4")
    np.testing.assert_allclose(found.log_evidence, exact["log_evidence"], atol=0.06)
    for name, own in exact["parameters"].items():
        assert found.parameters[name].mean() == pytest.approx(own["mean"], abs=0.1 * own["sd"])


@pytest.mark.parametrize("x64", [False, slow(True)])
def test_a_gibbs_run_inside_every_transformation(x64):
    areas, rng = np.array([[2000, 3000], [4000, 5000]]), np.random.default_rng(0)
    counts = np.array(
        [
            simulate_spectrum(CENTRES, {430: area, 460: 3000}, 50.0, lambda _: 1.4, rng).values
            for area in areas.ravel()
        ]
    )
    with jax.enable_x64(x64):
        region = jaxrecon.spectrum_model(counts[0], CENTRES, num_chains=2)

        def line(key, counts):
            atoms = region.with_counts(counts).sample(key, num_warmup=200, num_draws=300)
            return (atoms.area * (abs(atoms.energy - 430) < 0.7)).sum(-1)

        draws = np.asarray(inside_everything(line, counts.reshape(2, 2, -1)))
    assert draws.dtype == ("f8" if x64 else "f4")
    assert (abs(draws.mean((2, 3)) - areas) < 3.5 * draws.std((2, 3))).all()
    assert (abs(draws.std((2, 3)) / np.sqrt(areas) - 1.3) < 0.4).all()


@pytest.mark.parametrize("model_error", [0.2, None])
@pytest.mark.parametrize("release", ["instant", slow("constant")])
def test_gradients_with_respect_to_the_fields_and_the_data(release, model_error):
    def log_likelihood(fields, values, position, centred):
        model = array_model(release, model_error, fields, values)
        return replace(model, centred=centred)(position)

    rng, fields = np.random.default_rng(0), small_fields().values.astype(float)
    fields[0] = 0  # A detection out of reach, as most are from most places.
    model = array_model(release, model_error)
    point = fields, np.array([0.9, 1.3, 0.8, 1, 1, 1]), 0.4 * rng.normal(size=model.dim)
    for centred in (False, True):
        function = jax.jit(partial(log_likelihood, centred=centred))
        with jax.enable_x64():
            exact = jax.device_get(jax.jit(jax.grad(function, (0, 1, 2)))(*point))
            for number, slope in enumerate(exact):
                step = 1e-6 * point[number] * rng.normal(size=slope.shape)
                ends = [
                    [*point[:number], point[number] + s, *point[number + 1 :]]
                    for s in (step, -step)
                ]
                change = float(function(*ends[0]) - function(*ends[1])) / 2
                assert (slope * step).sum() == pytest.approx(change, rel=1e-4, abs=0)
        for single, double in zip(
            jax.jit(jax.grad(function, (0, 1, 2)))(*point), exact, strict=True
        ):
            assert np.isfinite(single).all()
            np.testing.assert_allclose(single[1:], double[1:], atol=2e-3 * abs(double[1:]).max())


@pytest.mark.parametrize("model_error", [0.2, None])
def test_every_gradient_of_a_case_s_model_is_finite(model_error):
    fields = small_fields().where(small_fields() > 3e-16, 0)
    model = jaxrecon.source_model(small_case(None, fields, model_error, 0.9, release="constant"))
    positions = 2 * jr.normal(jr.key(0), (500, model.dim))
    slopes = eqx.filter_jit(eqx.filter_grad(lambda both: jax.vmap(both[0])(both[1]).mean()))
    leaves = jax.tree.leaves_with_path(slopes((model, positions)))
    assert [
        jax.tree_util.keystr(path) for path, leaf in leaves if not np.isfinite(leaf).all()
    ] == []


@pytest.mark.slow
def test_nuts_on_the_likelihood_as_a_factor_agrees_with_locate():
    case = small_case(release="constant")
    likelihood = jaxrecon.source_model(case).log_likelihood

    def model():
        sine = numpyro.sample("sine", dist.Uniform(*np.sin(np.radians([40, 46]))))
        start = numpyro.sample("start_h", dist.Uniform(0, HOURS))
        parameters = {
            "lon": numpyro.sample("lon", dist.Uniform(10, 18)),
            "lat": numpyro.deterministic("lat", jnp.degrees(jnp.arcsin(sine))),
            "start_h": start,
            "duration_h": numpyro.sample("duration_h", dist.Uniform(0, HOURS - start)),
            "log10_rate": numpyro.sample("log10_rate", dist.Uniform(6, 10)),
        }
        numpyro.factor("samples", likelihood(parameters))

    kernel = NUTS(model, target_accept_prob=0.9, max_tree_depth=8)
    mcmc = MCMC(kernel, num_warmup=1000, num_samples=15_000, progress_bar=False)
    with jax.numpy_rank_promotion("allow"):
        mcmc.run(jr.key(0))
    ours = jaxrecon.summarise(jaxrecon.locate(case))["parameters"]
    for name in ("lon", "lat", "start_h", "duration_h", "log10_rate"):
        draws, sd = mcmc.get_samples()[name], ours[name]["sd"]
        assert draws.mean() == pytest.approx(ours[name]["mean"], abs=0.15 * sd)
        assert draws.std() == pytest.approx(sd, rel=0.12)


def test_importing_changes_no_setting_and_touches_no_device():
    script = """
import importlib, pkgutil, jax
before = dict(jax.config.values)
import jaxrecon
for module in pkgutil.walk_packages(jaxrecon.__path__, "jaxrecon."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
assert {name: jax.config.values[name] for name in before} == before
jax.config.update("jax_num_cpu_devices", 3)  # Refused once any device is in use.
assert len(jax.devices("cpu")) == 3 and not jax.live_arrays()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_pure_functions_need_no_xarray():
    script = "import sys, jaxrecon.source, jaxrecon.spectrum.collapsed; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"xarray", "pandas", "numpyro", "h5py"} & set(loaded) == set()


def test_the_public_names_are_those_of_the_manual():
    page = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")
    _, *parts = re.split(r"(?m)^## `(.*)`$", page)
    assert parts[::2] == PUBLIC
    for module, text in zip(map(import_module, parts[::2]), parts[1::2], strict=True):
        cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", text))
        assert sorted(re.findall(r"`(\w+)", cells)) == sorted(module.__all__)
        assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []
