"""What a pilot learns before production: a reference distribution, a schedule and archives."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, PRNGKeyArray, Scalar, ScalarLike

from jaxrecon.sampling import weights
from jaxrecon.sampling.annealing import Mover, Particles, Tally, launch
from jaxrecon.sampling.archive import Archive
from jaxrecon.sampling.dream import DreamState
from jaxrecon.sampling.mixture import Mixture, fit_mixture
from jaxrecon.sampling.multiple_try import Points, select
from jaxrecon.sampling.path import Path
from jaxrecon.sampling.priors import StandardNormal
from jaxrecon.sampling.schedules import Schedule, Tuning

MAX_STAGES = 128
ARCHIVE_SIZE = 1024
_NUM_FIT_POINTS = 4096
_NUM_CLIMBING_STEPS = 40
LEAST_FIT_ESS = 400
MEMORY = 3  # Rounds that each fit learns from, so that one unlucky round forgets no mode.


def temper(
    key: PRNGKeyArray, path: Path, mover: Mover, num_chains: int, ess_fraction: ScalarLike
) -> tuple[Particles, Schedule]:
    """Follow the path with resampling, in steps that each keep `ess_fraction` of the live chains.

    The last of `MAX_STAGES` stages goes to beta = 1 whatever it costs. Returns the final, equally
    weighted population, and the schedule with the tuning found at each stage.
    """
    launch_key, resample_key, move_key = jr.split(key, 3)
    state, tally = launch(launch_key, path, mover.kernel, num_chains, (ARCHIVE_SIZE, 0))

    def advance(
        state: DreamState, tally: Tally, log_evidence: Scalar, previous: Scalar, index: Array
    ) -> tuple:
        log_ratio = state.chains.extra.log_ratio
        goal = ess_fraction * (log_ratio > -jnp.inf).sum()
        # On a log scale, because the first step can be 1e-20.
        log_step = _largest(
            lambda x: weights.effective_size(jnp.exp(x) * log_ratio) >= goal, -60.0, 0.1
        )
        beta = jnp.where(index == MAX_STAGES - 1, 1, jnp.minimum(previous + jnp.exp(log_step), 1))
        log_weight = jnp.maximum(beta - previous, 1e-30) * log_ratio

        offset_key, shuffle_key = jr.split(jr.fold_in(resample_key, index))
        rows = weights.resample(weights.normalise(log_weight), num_chains, jr.uniform(offset_key))
        chains = jax.tree.map(lambda leaf: leaf[rows], state.chains)
        archive = Archive.of(jr.choice(shuffle_key, chains.position, (ARCHIVE_SIZE,)))
        state = state._replace(chains=chains, archive=archive)
        state, tally = mover(move_key, state, tally, path, beta, adapt=True)
        return state, tally, log_evidence + weights.evidence(log_weight).log_evidence, beta

    def stage(carry: tuple, index: Array) -> tuple[tuple, Schedule]:
        going = (carry[3] < 1) & jnp.isfinite(carry[2])
        carry = jax.lax.cond(going, advance, lambda *kept: kept[:-1], *carry, index)
        return carry, Schedule(carry[3], Tuning(carry[0].archive.states, carry[0].crossover))

    start = (state, tally, jnp.zeros(()), jnp.zeros(()))
    (state, tally, log_evidence, _), schedule = jax.lax.scan(stage, start, jnp.arange(MAX_STAGES))
    log_weight = jnp.full(num_chains, log_evidence)
    return Particles(state.chains.position, log_weight, state.chains.extra, tally), schedule


def climb(key: PRNGKeyArray, path: Path, num_chains: int) -> Points:
    """Let draws from the reference each climb to the nearest peak, with steps that adapt.

    A narrow mode weighs next to nothing when tempered, so a population that resamples loses it. A
    climber that starts anywhere on its slopes does not.
    """
    start_key, step_key = jr.split(key)
    start = path.sample_reference(start_key, num_chains)
    spread = start.std(0, keepdims=True) / start.shape[1] ** 0.5

    def step(carry: tuple[Points, Array], index: Array) -> tuple[tuple, None]:
        best, size = carry
        normal = StandardNormal(start.shape[1]).sample(jr.fold_in(step_key, index), num_chains)
        jump = size[:, None] * spread * normal
        tried = path.evaluate(best.position + jump, 1.0)
        better = tried.log_density > best.log_density
        return (select(better, tried, best), size * jnp.where(better, 1.3, 0.85)), None

    first = (path.evaluate(start, 1.0), jnp.full(num_chains, 0.05, start.dtype))
    return jax.lax.scan(step, first, jnp.arange(_NUM_CLIMBING_STEPS))[0][0]


def fit_reference(
    key: PRNGKeyArray,
    position: Float[Array, "point dim"],
    log_weight: Float[Array, " point"],
    log_likelihood: Float[Array, " point"],
    num_points: int = _NUM_FIT_POINTS,
) -> Mixture:
    """Fit a mixture that covers the weighted points generously.

    Weights are capped until enough points count. Unlike tempering, a cap keeps the best points
    ahead of a vast plateau. Half of the mass then goes to poorer fits and outlying points, so that
    tails and minor modes are sampled more often than they weigh. Fewer `num_points` make a coarser
    and cheaper fit.
    """
    share = min(num_points / _NUM_FIT_POINTS, 1)
    resample_key, fit_key = jr.split(key)
    alive = log_weight > -jnp.inf
    goal = jnp.minimum(share * LEAST_FIT_ESS, 0.5 * alive.sum())
    log_weight -= log_weight.max()
    # The cap's depth below the largest weight can be 0.1 or 1e6.
    log_depth = -_largest(
        lambda x: weights.effective_size(jnp.minimum(log_weight, -jnp.exp(-x))) >= goal, -30.0, 5.0
    )
    weight = weights.normalise(jnp.minimum(log_weight, -jnp.exp(log_depth)))
    weight = (
        2 * weight + _favour_poor_fits(weight, log_likelihood) + _favour_outliers(weight, position)
    )

    rows = weights.resample(weight, min(num_points, _NUM_FIT_POINTS), jr.uniform(resample_key))
    num_distinct = 1 + (jnp.diff(rows) > 0).sum()
    count = max(2, int(share * num_components(position.shape[1])))
    return fit_mixture(fit_key, position[rows], num_distinct, count)


def num_components(dim: int) -> int:
    """As many as the points of one fit can support."""
    return max(2, min(64, 2048 // dim**2))


def _favour_poor_fits(
    weight: Float[Array, " point"], log_likelihood: Float[Array, " point"], num_levels: int = 128
) -> Float[Array, " point"]:
    """Reweigh so that the fraction F of mass with the lowest likelihood gets sqrt(F)."""
    best = jnp.where(weight > 0, log_likelihood, -jnp.inf).max()
    level = jnp.clip(2 * (best - log_likelihood), 0, num_levels - 1).astype(int)
    below = jax.lax.cumsum(jnp.zeros(num_levels).at[level].add(weight), reverse=True)
    weight *= jax.lax.rsqrt(below[level] + 1e-12)
    return weight / weight.sum()


def _favour_outliers(
    weight: Float[Array, " point"], position: Float[Array, "point dim"]
) -> Float[Array, " point"]:
    """Reweigh each point by the cube of its distance, in sds: far points rule a variance."""
    square = (position - (weight[:, None] * position).sum(0, keepdims=True)) ** 2
    variance = (weight[:, None] * square).sum(0, keepdims=True)
    weight *= (square / (variance + 1e-30)).max(1) ** 1.5 + 1e-6
    return weight / weight.sum()


def _largest(holds: Callable[[Array], Array], low: float, high: float) -> Scalar:
    """Bisect for the largest value at which `holds`, which is true and then false, is true."""

    def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bounds[0] + bounds[1]) / 2
        good = holds(middle)
        return jnp.where(good, middle, bounds[0]), jnp.where(good, bounds[1], middle)

    return jax.lax.fori_loop(0, 14, halve, (jnp.asarray(low), jnp.asarray(high)))[0]
