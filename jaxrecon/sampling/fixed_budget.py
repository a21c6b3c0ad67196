"""A whole inference of a fixed size, in one traced program."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, Int, PRNGKeyArray, Scalar

from jaxrecon.sampling import pilot, weights
from jaxrecon.sampling.annealing import Mover, anneal
from jaxrecon.sampling.path import Path
from jaxrecon.sampling.schedules import direct_schedule


class Inference(NamedTuple):
    """Trust it only if `ess` is some hundreds and `num_faults`, the NaN densities, is 0."""

    position: Float[Array, "draw dim"]  # Of equal weight, in random order.
    log_evidence: Scalar
    log_evidence_error: Scalar
    ess: Scalar
    num_faults: Int[Array, ""]


def infer(
    key: PRNGKeyArray,
    path: Path,
    *,
    num_rounds: int = 10,
    round_size: int = 4096,
    num_chains: int = 16_384,
    num_draws: int = 1000,
) -> Inference:
    """Fit a reference in `num_rounds`, then weigh `num_chains` independent draws from it.

    This is `auto` without its decisions, so it suits `jit`, `vmap`, `scan` and `shard_map`. A
    round gains about 2 nats of information, and it is meant for up to about 15 dimensions.
    """
    first_key, round_key, last_key, resample_key, shuffle_key = jr.split(key, 5)

    def draw(key: PRNGKeyArray, path: Path, size: int) -> tuple[tuple[Array, ...], Array]:
        drawn = anneal(key, path, direct_schedule(), Mover(), size)
        log_weight = jnp.where(drawn.log_weight < jnp.inf, drawn.log_weight, -jnp.inf)
        return (drawn.position, log_weight, drawn.densities.log_likelihood), drawn.tally.fault.total

    def fitted(key: PRNGKeyArray, history: tuple[Array, ...]) -> Path:
        return path.starting_from(pilot.fit_reference(key, *history, num_points=round_size))

    def refine(history: tuple[Array, ...], key: PRNGKeyArray) -> tuple[tuple[Array, ...], Array]:
        fit_key, draw_key = jr.split(key)
        new, faults = draw(draw_key, fitted(fit_key, history), round_size)
        kept = (old[round_size:] for old in history)
        return tuple(map(jnp.concatenate, zip(kept, new, strict=True))), faults

    history, first_faults = draw(first_key, path, pilot.MEMORY * round_size)
    history, faults = jax.lax.scan(refine, history, jr.split(round_key, num_rounds))
    fit_key, draw_key = jr.split(last_key)
    (position, log_weight, _), last_faults = draw(draw_key, fitted(fit_key, history), num_chains)
    rows = weights.resample(weights.normalise(log_weight), num_draws, jr.uniform(resample_key))
    return Inference(
        position[jr.permutation(shuffle_key, rows)],
        *weights.evidence(log_weight),
        first_faults + faults.sum() + last_faults,
    )
