"""Steps and effective draws a second of MT-DREAM(ZS), on a correlated Gaussian."""

from typing import Any

import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxrecon.analysis.devices import compiled, on_cpu
from jaxrecon.analysis.seeds import key_from
from jaxrecon.bench.device import in_parallel, num_lanes, on_lane
from jaxrecon.bench.mixing import effective_sizes, ess_rates
from jaxrecon.bench.timing import timed
from jaxrecon.sampling import Dream

CORRELATION = 0.9  # Of neighbouring coordinates, whose sds are 1.
_LEAST_CHAINS = 8  # On a lane.


def steps(quick: bool, dim: int, num_chains: int | None) -> dict[str, Any]:
    """Each lane has a population of its own. Without `num_chains`, as many as fill the device.

    Chains and archives start at exact draws, so that no burn-in is in the figures.
    """
    total = num_chains or num_lanes() * (512 if on_cpu() else 2**15)
    lanes = range(min(num_lanes(), max(total // _LEAST_CHAINS, 1)))
    size, num_steps, rng = total // len(lanes), 500 + 50 * dim, np.random.default_rng(0)
    kernel = Dream() if on_cpu() else Dream(batch_size=2**20)
    starts = [
        on_lane(lane, (exact_draws(rng, size, dim), exact_draws(rng, max(size, 20 * dim), dim)))
        for lane in lanes
    ]

    def run(key: PRNGKeyArray, positions: Array, archive: Array) -> Array:
        return _sample(key, kernel, positions, archive, num_steps)

    def call(seed: int) -> list[Array]:
        keys = list(jr.split(key_from(seed), len(lanes)))
        return in_parallel(run, keys, *zip(*starts, strict=True))

    timing = timed(call, 1 if quick else 3, lambda draws: sum(map(effective_sizes, draws)))
    return {
        "dim": dim,
        "chains": size * len(lanes),
        "steps_per_s": size * len(lanes) * num_steps / timing.seconds,
        **ess_rates(np.stack(timing.summaries).mean(0), timing.seconds),
    } | timing.figures()


def log_density(x: Array) -> Array:
    innovations = x[1:] - CORRELATION * x[:-1]
    return -(x[0] ** 2 + jnp.sum(innovations**2) / (1 - CORRELATION**2)) / 2


def exact_draws(rng: np.random.Generator, count: int, dim: int) -> np.ndarray:
    index = np.arange(dim)
    return rng.multivariate_normal(0 * index, CORRELATION ** abs(index[:, None] - index), count)


def sample(
    key: PRNGKeyArray, kernel: Dream, positions: Array, archive: Array, num_steps: int
) -> Array:
    state = kernel.init(log_density, positions, archive, max(2 * len(archive), 4096))
    return kernel.sample(key, state, log_density, num_warmup=0, num_draws=num_steps).position


_sample = compiled(sample)
