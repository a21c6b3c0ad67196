"""One device and four give the same answers. Run as a script, this file prints those of its JAX."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrecon import Sampler, batch, fit_spectrum, locate, summarise
from jaxrecon.analysis.seeds import stream
from jaxrecon.analysis.spectra import auto
from jaxrecon.analysis.spread import Spread
from jaxrecon.sampling import Dream, StandardNormal
from jaxrecon.simulate.spectrum import simulate_spectrum
from small_case import disagreements, small_case, small_fields, small_samples

LINES = {430: 900, 480: 2e4, 545: 1500, 547.5: 3000, 600: 600}


def source(method):
    return summarise(locate(replace(small_case(), sampler=Sampler(num_chains=3998)), method=method))


def cases():
    """Their samples differ, and their fields are shared."""
    fields, samples = small_fields(), small_samples()
    scaled = [samples.assign(value=factor * samples["value"]) for factor in range(1, 7)]
    table = batch([small_case(own, fields) for own in scaled], batch_size=6)
    assert list(table["error"]) == [""] * 6
    return table.to_dict("list")


def spectrum():
    centres = 400 + 0.4 * np.arange(600)
    result = fit_spectrum(
        simulate_spectrum(centres, LINES, 50.0, lambda _: 1.4, np.random.default_rng(0))
    )
    assert result.attrs["num_windows"] > 2
    return result["peaks"].to_dataset().to_dataframe().query("probability > 0.9").to_dict("list")


@pytest.fixture(scope="module")
def on_four():
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    done = subprocess.run(
        [sys.executable, __file__], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_work_reaches_every_device_and_comes_back_in_order(on_four):
    assert on_four["places"] == [[10 * item, item // 2 % 4] for item in range(11)]


@pytest.mark.parametrize("method", ["auto", "published"])
def test_a_source(on_four, method):
    one, four = source(method), on_four[method]
    error = np.hypot(one["log_evidence_error"], four["log_evidence_error"])
    assert error < 0.1
    assert disagreements(four, one, 4 * error, mean=0.1 + 2 * error, sd=0.1 + 2 * error) == {}


def test_a_batch_in_an_accelerator_s_lanes(on_four):
    one, four = cases(), on_four["cases"]
    error = np.hypot(one["log_evidence_error"], four["log_evidence_error"])
    assert (abs(np.subtract(one["log_evidence"], four["log_evidence"])) < 4 * error).all()
    assert four["amount"] == pytest.approx(one["amount"], rel=0.06)


def test_a_spectrum_in_an_accelerator_s_batches(on_four):
    one, four = spectrum(), on_four["spectrum"]
    assert len(one["area"]) == len(four["area"]) == len(LINES)
    for name in ("area", "energy"):
        errors = np.array(one[f"{name}_sd"]) * np.sqrt(2 / np.minimum(one["ess"], four["ess"]))
        assert (abs(np.subtract(four[name], one[name])) < 5 * errors).all()
        assert four[f"{name}_sd"] == pytest.approx(one[f"{name}_sd"], rel=0.15)


def test_threads_keep_the_caller_s_precision():
    def work(x):
        return x / 3, jnp.asarray(jax.config.jax_default_matmul_precision == "highest")

    with jax.enable_x64(), jax.default_matmul_precision("highest"):
        assert Spread(work)([np.ones(())]) == [(1 / 3, True)]


def test_dream_runs_in_a_user_s_shard_map():
    kernel, prior = Dream(), StandardNormal(2)

    def run(keys):
        starts = prior.sample(keys[0], 8)
        state = kernel.init(prior.log_density, starts, starts, capacity=64)
        vary = partial(jax.lax.pcast, axis_name="chain", to="varying")
        state = jax.tree.map(lambda x: x if jax.typeof(x).mat.varying else vary(x), state)
        return kernel.sample(
            keys[1], state, prior.log_density, num_warmup=50, num_draws=900
        ).position

    split, mesh = jax.P("chain"), jax.sharding.Mesh(jax.devices()[:1], ("chain",))
    sharded = jax.jit(jax.shard_map(run, mesh=mesh, in_specs=split, out_specs=split))
    assert sharded(jax.random.split(jax.random.key(0))).std() == pytest.approx(1, abs=0.07)


def test_no_two_streams_are_alike():
    names = [(), (0,), (1,), (0, 0), (0, 1), (1, 0), (0, 0, 0)]
    assert len({stream(seed, *name).tobytes() for seed in (0, 1) for name in names}) == 14


if __name__ == "__main__":
    where = Spread(lambda item, factor: jnp.stack([factor * item, jax.lax.axis_index("device")]))
    places = np.array(where(list(np.arange(11)), np.asarray(10), batch=2)).tolist()
    auto.on_cpu, auto._BATCH = lambda: False, 2
    answers = {method: source(method) for method in ("auto", "published")}
    answers |= {"places": places, "spectrum": spectrum()}
    Spread._num_lanes = lambda *_: 3
    print(json.dumps(answers | {"cases": cases()}, default=str))
