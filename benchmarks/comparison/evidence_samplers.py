"""The public evidence samplers on a `Target`.

Each function sets one up, and returns `run(seed)`, which gives ln Z and its stated error or None.
"""

import time
from dataclasses import replace
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from scipy.special import ndtri

import jaxrecon
from comparison.scoring import FEW_RUNS, evidence_figures, timed
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.sampling import Box, StandardNormal
from jaxrecon.simulate.targets import HARD_TARGETS


def dimension(prior):
    return prior.low.size if isinstance(prior, Box) else prior.dim


def from_unit_cube(prior):
    if not isinstance(prior, Box):
        return ndtri
    low, width = np.asarray(prior.low, float), np.asarray(prior.high - prior.low, float)
    return lambda u: low + width * u


def jaxns(target, **settings):
    from jaxns.core import NestedSampler
    from jaxns.model import Model
    from jaxns.priors import Prior
    from tensorflow_probability.substrates.jax import distributions

    def model():
        prior = target.prior
        if isinstance(prior, Box):
            law = distributions.Uniform(prior.low, prior.high)
        else:
            law = distributions.Normal(jnp.zeros(prior.dim), jnp.ones(prior.dim))
        return target.log_likelihood(Prior(law, name="x").realise())

    if slices := settings.pop("num_slices", None):
        from jaxns.constrained_sampler import UniDimSliceSampler

        settings["sampler"] = UniDimSliceSampler(num_slices=slices)
    sampler = NestedSampler(Model(model), **settings)

    def run(seed):
        result = sampler.run(jr.PRNGKey(seed)).to_result()
        return float(result.log_Z_mean), float(result.log_Z_uncert)

    return run


def compiled(log_evidence):
    function = jax.jit(log_evidence).lower(jr.key(0)).compile()
    return lambda seed: (float(function(jr.key(seed))), None)


def blackjax_smc(target, particles, moves, scale=None, target_ess=0.5):
    """Moves are tuned to the particles: a random walk at `scale`, or else independent draws."""
    import blackjax

    dim = dimension(target.prior)

    def move(key, state, log_density, mean, root, whitener):
        def propose(key, position):
            step = root @ jr.normal(key, (dim,))
            return mean + step if scale is None else position + scale * step

        def log_proposal(_, to):
            return -0.5 * jnp.square(whitener @ (to.position - mean)).sum()

        kernel = blackjax.mcmc.random_walk.build_rmh()
        return kernel(key, state, log_density, propose, log_proposal if scale is None else None)

    def temper(carry):
        key, state, log_z = carry
        key, step_key = jr.split(key)
        root = jnp.linalg.cholesky(jnp.cov(state.particles.T, aweights=state.weights))
        fit = {"mean": state.weights @ state.particles, "root": root}
        fit["whitener"] = jnp.linalg.inv(root)
        state, info = blackjax.adaptive_tempered_smc(
            target.prior.log_density,
            target.log_likelihood,
            move,
            blackjax.rmh.init,
            blackjax.smc.extend_params(fit),
            blackjax.smc.resampling.systematic,
            target_ess,
            num_mcmc_steps=moves,
        ).step(step_key, state)
        return key, state, log_z + info.log_likelihood_increment

    def log_evidence(key):
        key, start_key = jr.split(key)
        state = blackjax.smc.tempered.init(target.prior.sample(start_key, particles))
        return jax.lax.while_loop(lambda c: c[1].tempering_param < 1, temper, (key, state, 0.0))[2]

    return compiled(log_evidence)


def blackjax_nss(target, live, deleted_share):
    import blackjax

    slices = max(5, 2 * dimension(target.prior))  # Its docs warn of bias with fewer.
    sampler = blackjax.nss(
        target.prior.log_density, target.log_likelihood, slices, int(live * deleted_share)
    )

    def unfinished(carry):
        return carry[1].integrator.logZ_live > carry[1].integrator.logZ - 3

    def log_evidence(key):
        def shrink(carry):
            return carry[0] + 1, sampler.step(jr.fold_in(key, carry[0]), carry[1])[0]

        state = sampler.init(target.prior.sample(jr.fold_in(key, 0), live))
        sums = jax.lax.while_loop(unfinished, shrink, (1, state))[1].integrator
        return jnp.logaddexp(sums.logZ, sums.logZ_live)

    return compiled(log_evidence)


def dynesty(target, cap, **settings):
    from dynesty import NestedSampler

    dim, transform = dimension(target.prior), from_unit_cube(target.prior)
    log_likelihood = jax.jit(target.log_likelihood)
    log_likelihood(np.zeros(dim))

    def run(seed):
        deadline = time.perf_counter() + cap

        def evaluate(x):
            if time.perf_counter() > deadline:
                raise TimeoutError
            return float(log_likelihood(x))

        rng = np.random.default_rng(seed)
        sampler = NestedSampler(evaluate, transform, dim, rstate=rng, **settings)
        sampler.run_nested(print_progress=False)
        return sampler.results.logz[-1], sampler.results.logzerr[-1]

    return run


def nautilus(target, cap, **settings):
    """Exploring is its main cost and later draws are cheap, so it draws until the cap."""
    from nautilus import Sampler

    dim, transform = dimension(target.prior), from_unit_cube(target.prior)
    log_likelihood = partial(eqx.filter_jit(lambda f, x: jax.vmap(f)(x)), target.log_likelihood)
    small, large = 100, 10_000  # Its default batch, and one that spreads its overhead.
    for size in (small, large):
        log_likelihood(np.zeros((size, dim)))

    def run(seed):
        deadline = time.perf_counter() + cap
        sampler = Sampler(
            transform,
            lambda x: np.asarray(log_likelihood(x), float),
            n_dim=dim,
            n_batch=small,
            vectorized=True,
            pass_dict=False,
            seed=seed,
            **settings,
        )
        if not sampler.run(n_eff=0, discard_exploration=True, timeout=cap):
            raise TimeoutError
        sampler.n_batch = large
        sampler.run(n_eff=np.inf, discard_exploration=True, timeout=deadline - time.perf_counter())
        return sampler.log_z, sampler.n_eff**-0.5

    return run


def without_compiling(run):
    """Time `run`, and again if it compiled: JAXNS does whenever a seed needs a larger buffer."""
    events = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))

    def timed_run(seed):
        events.clear()
        result = timed(run, seed)
        return timed(run, seed) if any("backend_compile" in name for name in events) else result

    return timed_run


def source_target(case, log_evidence):
    """Our own likelihood, without the change of variables that is part of our sampler."""
    model = replace(prepare(jaxrecon.load_case(case)).model, centred=False)
    prior = StandardNormal(len(model.free_names))
    return SimpleNamespace(prior=prior, log_likelihood=model, log_evidence=log_evidence)


def measure(name, sampler, settings, budget, log_evidence=None):
    """Up to 20 runs, as many as start within `budget` seconds, on a hard target or a case file."""
    if sampler == "jaxns":
        import_module("jaxns")  # It switches on x64, which the target's arrays must follow.
    set_up = {
        "jaxns": jaxns,
        "blackjax-smc": blackjax_smc,
        "blackjax-nss": blackjax_nss,
        "dynesty": dynesty,
        "nautilus": nautilus,
    }[sampler]
    target = HARD_TARGETS[name]() if name in HARD_TARGETS else source_target(name, log_evidence)
    run, rows = without_compiling(set_up(target, **settings)), []
    for seed in range(1000, 1020):
        try:
            (log_z, stated), seconds, _ = run(seed)
        except TimeoutError:
            break
        rows.append((seconds, log_z - target.log_evidence, stated))
        # With no stated error to fall back on, one lucky run could win.
        if sum(row[0] for row in rows) > budget and (stated is not None or len(rows) >= FEW_RUNS):
            break
    if not rows:
        cap = settings["cap"]
        return {"seconds": cap, "lower_bounds": ["seconds"], "note": f"stopped at {cap:g} s"}
    return evidence_figures(*zip(*rows, strict=True)) | {"settings": settings}
