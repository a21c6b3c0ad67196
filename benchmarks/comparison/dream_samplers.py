"""One timed run of each Markov chain sampler, from the same start, with its warm-up counted."""

import multiprocessing
import os
import time
from importlib import import_module
from types import SimpleNamespace

import numpy as np

from comparison.dream_targets import density, score
from comparison.scoring import timed


def time_compiled(run):
    import jax

    compiled = jax.jit(run).lower(jax.random.key(0)).compile()
    return timed(lambda: np.asarray(compiled(jax.random.key(1000))))[:2]


def uniform_starts(key, target, count):
    import jax.random as jr

    low, high = target.start
    return jr.uniform(key, (count, target.mean.size), minval=low, maxval=high)


def jaxrecon(name, chains, warmup, draws, thin, capacity=None, **settings):
    import jax.numpy as jnp
    import jax.random as jr

    from jaxrecon.sampling import Dream

    target, kernel = density(name, jnp), Dream(**settings)

    def run(key):
        start_key, key = jr.split(key)
        starts = uniform_starts(start_key, target, chains + 10 * target.mean.size)
        room = {} if capacity is None else {"capacity": capacity}
        state = kernel.init(target.log_density, starts[:chains], starts[chains:], **room)
        lengths = {"num_warmup": warmup, "num_draws": draws // thin, "thin": thin}
        return kernel.sample(key, state, target.log_density, **lengths).position

    return time_compiled(run)


def nuts(name, chains, warmup, draws, **settings):
    import jax
    import jax.numpy as jnp
    from numpyro.infer.hmc import hmc

    target = density(name, jnp)
    # The functional form compiles once. `MCMC.run` would trace again inside the timed call.
    init, step = hmc(lambda x: -target.log_density(x), algo="NUTS")

    def chain(key):
        start_key, key = jax.random.split(key)
        state = init(uniform_starts(start_key, target, 1)[0], warmup, rng_key=key, **settings)

        def advance(state, _):
            state = step(state)
            return state, state.z

        return jax.lax.scan(advance, state, length=warmup + draws)[1][warmup:]

    # One after another: under `vmap`, every chain waits for the deepest tree.
    return time_compiled(lambda key: jax.lax.map(chain, jax.random.split(key, chains)))


class LenientInt:
    """PyDREAM calls `int` on arrays of one number, which recent NumPy refuses."""

    dtype = np.dtype(int)  # It also passes `int` as a dtype.

    def __new__(cls, x):
        return int(x.item() if isinstance(x, np.ndarray) else x)


class FlatModel:
    """PyDREAM's parameter and likelihood. Its SciPy priors would cost far more than the density."""

    def __init__(self, name):
        self.name, self.target = name, density(name)
        self.dsize, self.rng = self.target.mean.size, np.random.default_rng(1000)

    def __reduce__(self):  # It is pickled for each chain's process.
        return FlatModel, (self.name,)

    def __call__(self, x):
        return self.target.log_density(x)

    def prior(self, x):
        return 0.0

    def random(self, reseed=False):
        return self.rng.uniform(*self.target.start, self.dsize)


def pydream(name, chains, warmup, draws, thin, **settings):
    """A process for each chain. `parallel` stays off, as it starts a pool for every step."""
    from pydream.core import run_dream

    module, model = import_module("pydream.Dream"), FlatModel(name)
    # It idles for 10 to 40 s when its adaptation ends, which is no measure of its sampler.
    module.time = SimpleNamespace(sleep=lambda _: time.sleep(0.002))
    module.int = LenientInt
    # Forked chains would otherwise share one random stream.
    os.register_at_fork(after_in_child=np.random.seed)
    (positions, _), seconds, _ = timed(
        run_dream,
        [model],
        model,
        nchains=chains,
        niterations=warmup + draws,
        start=list(np.random.default_rng(1).uniform(*model.target.start, (chains, model.dsize))),
        start_random=False,
        hardboundaries=False,
        save_history=False,
        verbose=False,
        mp_context=multiprocessing.get_context("fork"),
        **settings,
    )
    return np.array(positions)[:, warmup::thin], seconds


def measure(name, sampler, settings):
    run = {"jaxrecon": jaxrecon, "pydream": pydream, "nuts": nuts}[sampler]
    sizes = {"chains": settings["chains"], "steps": settings["warmup"] + settings["draws"]}
    return sizes | score(name, *run(name, **settings)) | {"settings": settings}
