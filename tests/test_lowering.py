"""Every kernel lowers for CUDA and stays on the card. Nothing here is compiled or run."""

import re
import traceback
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pandas as pd
import pytest

from jaxrecon import Event, sampling, source
from jaxrecon.analysis.sources import packing
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.bench import dream, sweeps
from jaxrecon.sampling import pilot
from jaxrecon.sampling.gradients import ascend, nuts
from jaxrecon.sampling.product import product_of
from jaxrecon.sampling.schedules import direct_schedule
from jaxrecon.source import classical
from jaxrecon.source.predictive import predictive_quantiles
from jaxrecon.source.scan import scan_reference
from jaxrecon.source.several import SeveralSources
from jaxrecon.spectrum import published
from jaxrecon.spectrum.collapsed.one_kernel import as_one_kernel
from jaxrecon.spectrum.response import Response
from jaxrecon.transport import PuffModel, Receptor, Winds
from small_case import at, small_case, small_fields, small_samples

KEY = jr.key(0, impl="philox4x32")
# Any other custom call, such as a callback or LAPACK's, needs the host.
ON_THE_CARD = re.compile(r"cu(solver|blas|sparse|dnn)?_|mhlo\.|Sharding$")
OFF_THE_CARD = re.compile(r"stablehlo\.(?:infeed|outfeed|send|recv)\b|\b\w+_host\b|xla_cpu_\w+")


def lowered(function, *arguments, platform="cuda"):
    arrays, static = eqx.partition(arguments, eqx.is_array)
    leaves, tree = jax.tree.flatten(arrays)

    @jax.jit
    def flat(*leaves):
        return jax.tree.leaves(function(*eqx.combine(tree.unflatten(leaves), static)))

    return jax.export.export(flat, platforms=[platform])(*leaves).mlir_module()


def host_uses(function, *arguments, platform="cuda"):
    try:
        module = lowered(function, *arguments, platform=platform)
    except (NotImplementedError, ValueError) as error:
        frames = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
        if "emit_python_callback" not in frames and "callback" not in str(error):
            raise
        return ["callback"]  # JAX refuses to export one.
    module = re.sub(r"^#loc.*", "", module, flags=re.M)  # Names of files and functions.
    calls = re.findall(r'custom_call @"?([\w.$]+)', module)
    return [call for call in calls if not ON_THE_CARD.match(call)] + OFF_THE_CARD.findall(module)


@pytest.mark.parametrize(
    "leave",
    [
        lambda x: jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x),
        lambda x: (jax.debug.print("{}", x), x)[1],
        lambda x: eqx.error_if(x, x.sum() < 0, "negative"),
        lambda x: jax.device_put(jax.device_put(x, jax.memory.Space.Host), jax.memory.Space.Device),
    ],
    ids=["callback", "print", "error_if", "transfer"],
)
def test_a_planted_trip_to_the_host_is_caught(leave):
    assert host_uses(lambda x: jax.lax.fori_loop(0, 3, lambda _, x: leave(x), x), jnp.ones(2))


@pytest.mark.parametrize("function", [jnp.linalg.cholesky, lambda x: as_one_kernel(jnp.sin, x)])
def test_what_only_a_cpu_can_run_is_caught(function):
    assert host_uses(function, np.eye(2), platform="cpu")
    assert not host_uses(function, np.eye(2))


@pytest.mark.parametrize("storage", ["dense", "columns"])
@pytest.mark.parametrize("release", ["instant", "constant"])
@pytest.mark.parametrize("model_error", [None, 0.2])
def test_the_source_model(model_error, release, storage, monkeypatch):
    if storage == "columns":
        monkeypatch.setattr(packing, "DENSE_BYTES", 0)
    model = prepare(small_case(release=release, model_error=model_error, p_h1=0.9)).model

    def kernels(model, key, positions):
        parameters = jax.vmap(model.draw_parameters, (None, 0))(key, positions)
        return jax.vmap(model)(positions), parameters, scan_reference(model)

    assert not host_uses(kernels, model, KEY, np.zeros((8, model.dim)))


def test_composed_sources():
    samples = pd.concat([small_samples().assign(nuclide=name) for name in ("Xe-133", "Xe-135")])
    fields = small_fields().assign_attrs(decay_applied=0)
    case = small_case(samples, fields, model_error=None, release="profile")
    one = prepare(replace(case, event=Event(13, 42, 20, time=at(2)))).model
    several = SeveralSources(one, one.samples.threshold, 2)
    blocks = scan_reference(one, tuple(range(several.path().copies[1])))
    path = several.path().starting_from(product_of([blocks] * 2, scan_reference(one, (0, 1))))
    assert not host_uses(sampling.anneal, KEY, path, direct_schedule(), sampling.Mover(), 8)

    def checks(model, positions):
        peaks = jax.vmap(lambda start: ascend(model, start, start))(positions)
        return peaks, predictive_quantiles(model, *jax.vmap(model.source)(positions), jnp.ones(3))

    assert not host_uses(checks, one, jnp.zeros((8, one.dim)))


def test_a_whole_inversion_of_simulated_samples():
    def invert(key, model):
        return source.infer(key, source.simulate(key, model)[1], round_size=64, num_chains=64)

    assert not host_uses(invert, KEY, prepare(small_case(model_error=None)).model)


def test_nuts_on_a_profile():
    model = prepare(small_case(release="profile", lon=13, lat=42)).model
    assert not host_uses(nuts, KEY, model.path(), jnp.zeros(model.dim), 10, 1)


@pytest.mark.parametrize("shape", [(4, 6), (60, 6)])
def test_the_classical_methods(shape):
    fields, samples = jnp.ones(shape), jnp.ones(6)
    assert not host_uses(classical.regard, fields, samples, samples > 0, samples)
    assert not host_uses(classical.least_cost, fields, samples, jnp.ones(()))


def test_dream():
    points = np.zeros((8, 3))
    assert not host_uses(dream.sample, KEY, sampling.Dream(), points, points, 10)


def test_annealing_with_the_r_hat_rule():
    path = sampling.Path(sampling.Box([0, 0], [1, 1]), dream.log_density)
    mover = sampling.Mover(r_hat_limit=1.2)
    assert not host_uses(sampling.anneal, KEY, path, sampling.published_schedule(), mover, 8)


@pytest.mark.parametrize("dim", [2, 12])  # The mixture's density has a form for each.
def test_the_pilot_and_the_runs_that_it_plans(dim):
    def kernels(key, path, mover):
        peaks = pilot.climb(key, path, 8)
        heights = peaks.log_density, peaks.extra.log_likelihood
        path = path.starting_from(pilot.fit_reference(key, peaks.position, *heights))
        direct = sampling.anneal(key, path, direct_schedule(), mover, 8)
        if dim > 2:
            return direct
        particles, schedule = pilot.temper(key, path, mover, 8, 0.7)
        return direct, particles, sampling.anneal(key, path, schedule, mover, 8)

    path = sampling.Path(sampling.StandardNormal(dim), dream.log_density)
    assert not host_uses(kernels, KEY, path, sampling.Mover())


def test_the_collapsed_sweep_over_windows_and_chains():
    batch = sweeps.in_batch(sweeps.auto_pieces(250, 2) * 2, slice(None))
    assert not host_uses(sweeps.run_auto, jr.split(KEY, 4), batch, 2)


@pytest.mark.parametrize("binned", [True, False])
def test_the_published_sweep(binned):
    span = jnp.array([0.0, 10.0])
    response = Response(jnp.zeros(3), span, jnp.asarray(3.0))
    if binned:
        centre = published.StepsBelowPeaks(jnp.ones(5), span, jnp.asarray(1.0))
        options = {"edges": [0, 4, 10], "counts": [1, 2], "centre": centre, "shift_draw": "exact"}
    else:
        response = response._replace(eta=jnp.zeros(5), tail_length=jnp.ones(2))
        options = {"events": [1.0, 2.0]}
    scale = np.ones(len(response.eta))
    model = published.build_model(response, eta_scale=scale, depth=3, num_shifts=3, **options)

    def run(key, model):
        return published.run(key, published.init(key, model), model, 2, 3)

    assert not host_uses(run, KEY, model)


def test_the_puffs():
    axis, speed = np.arange(2.0), np.ones((2, 2, 2))
    winds, receptor = Winds(speed, speed, axis, axis, axis), Receptor(*jnp.arange(4.0))
    assert not host_uses(
        PuffModel.footprint, PuffModel(), winds, receptor, axis[:, None], axis, axis
    )
