"""The `auto` method: a pilot learns a reference and a plan, then independent chains follow it."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxrecon.analysis.checkpoints import Pieces
from jaxrecon.analysis.devices import compiled, on_cpu, to_device, with_settings
from jaxrecon.analysis.runs import Run, Runner, Weighted
from jaxrecon.analysis.settings import Sampler
from jaxrecon.sampling import Mover, Path, Schedule, pilot, weights
from jaxrecon.sampling.mixture import Mixture
from jaxrecon.sampling.path import Reference
from jaxrecon.sampling.product import product_of
from jaxrecon.sampling.schedules import direct_schedule, respace

BATCH = 16_384  # Chains in a usual round of the pilot, and points in each fit.
_MOVING_BATCH = 4096
_LEAST_MOVES = 5
_MAX_ROUNDS = 30
_MAX_ATTEMPTS = 4
_MAX_CHAINS = 2**22

_fit_reference, _climb, _temper = map(compiled, (pilot.fit_reference, pilot.climb, pilot.temper))


class Effort(NamedTuple):
    """How much a run spends, beyond meeting its target for ln Z."""

    summary_ess: float = 16_000  # For tails, quantiles and maps.
    sd_error: float = 0.025  # The worst that is acceptable, of any parameter's sd.
    efficient_rounds: int = 4  # Of refining, before it stops.
    round_size: int = BATCH  # A run is at least two rounds.
    least_efficiency: float = 0.01  # Of direct draws, that a run's size allows for.
    may_move: bool = True  # Below that efficiency.
    least_ess: float = 0  # That a run must reach, or be tried again.
    tolerated_error: float = 0  # Of ln Z: with no more, a second miss is not tried again.
    max_chains: float = math.inf  # In each attempt.


FULL = Effort()
# For a row in a table. Moves cost hundreds of draws each, and seldom gain that in few dimensions.
BRIEF = Effort(
    summary_ess=0,
    sd_error=math.inf,
    efficient_rounds=2,
    round_size=BATCH // 4,
    least_efficiency=2e-3,
    may_move=False,
    tolerated_error=0.07,
    max_chains=2**17,
)


def run_auto(
    runner: Runner,
    settings: Sampler,
    scans: Sequence[tuple[Reference, int]] = (),
    effort: Effort = FULL,
) -> Run:
    """`scans` are references that together cover every mode, and how many points to try of each.

    Without any, the search starts from the prior.
    """
    num_moves = settings.num_moves or _usual_moves(runner.path)
    runner.progress("Searching")
    found = [draw_directly(runner, scan, size).particles for scan, size in scans]
    history = [_thin(runner, runner.check(Weighted.join(found or [_explore(runner)])))]
    mixture, efficiency = _refine(runner, history, effort)

    moving = effort.may_move and efficiency < effort.least_efficiency
    moving |= settings.reference_blur > 1
    moving = moving if settings.num_stages is None else settings.num_stages > 1
    wanted_ess = 2 / settings.error_target**2 + effort.summary_ess
    attempt = 0
    while True:
        start = mixture.widened(settings.reference_blur) if settings.reference_blur > 1 else mixture
        if moving:
            run = _annealed(runner, start, settings.num_stages, num_moves, wanted_ess)
        else:
            runner.progress("Sampling")
            chains = min(wanted_ess / max(efficiency, effort.least_efficiency), effort.max_chains)
            run = draw_directly(
                runner, start, effort.round_size * _num_batches(chains, effort.round_size)
            )
        runner.finish(run)
        error = float(run.evidence.error)
        attempt += 1
        reached = error <= settings.error_target and run.particles.ess >= effort.least_ess
        tolerated = attempt > 1 and error <= effort.tolerated_error
        if attempt == _MAX_ATTEMPTS or tolerated or (reached and _sd_error(run) <= effort.sd_error):
            break
        # Adding chains to this run until it passed would bias it. So learn from it, and start anew.
        history.append(_thin(runner, run.particles))
        mixture = _fit(runner, history)
        wanted_ess *= 1.5 if effort.may_move else 4
        if error > settings.error_target:
            num_moves *= 1 + (moving and settings.num_moves is None)
            moving |= attempt > 1 and settings.num_stages is None and effort.may_move

    if error > settings.error_target:
        run.converged = False
        run.warnings.append(
            f"Not converged: after {attempt} runs the error of ln Z is {error:.2g}, above its "
            f"target of {settings.error_target:g}, and the weights are worth "
            f"{run.particles.ess:.0f} draws. Narrow the prior, or try other seeds to see how far "
            "they agree."
        )
    return run


def _explore(runner: Runner) -> Weighted:
    """A tempered population, and the peaks that climbers find above its usual height."""
    # Traced here, since two threads must not trace a NumPyro model at once.
    arguments = runner.key(), runner.path, 2 * BATCH
    climb = _climb.lower(*arguments)
    with ThreadPoolExecutor(1) as beside:
        climbing = beside.submit(with_settings(lambda: climb.compile()(*arguments)))
        tempered = _tempered(runner, None, _LEAST_MOVES, 0.7)[0]
    peaks = jax.device_get(climbing.result())
    height = peaks.extra.log_likelihood
    rise = np.nan_to_num(height - tempered.log_likelihood.max(), nan=-np.inf, neginf=-np.inf)
    # Their masses are unknown. Together they get a share, which the next round puts right.
    log_weight = tempered.log_weight[0] + rise.clip(max=6) - np.log(30, dtype=rise.dtype)
    return Weighted.join([tempered, Weighted(peaks.position, log_weight, height)])


def _refine(runner: Runner, history: list[Weighted], effort: Effort) -> tuple[Reference, float]:
    """Fit, draw and fit again, until the draws are efficient or stop getting better."""
    best_level, stalled, efficient, efficiencies = -np.inf, 0, 0, []
    mixture = best = _fit(runner, history)
    for number in range(_MAX_ROUNDS):
        runner.progress(f"Refining, round {number + 1}")
        trial = draw_directly(runner, mixture, effort.round_size).particles
        history.append(trial)
        efficiencies.append(trial.ess / trial.log_weight.size)
        # While one point holds all the weight, a lower rank still shows progress.
        level = np.partition(trial.log_weight, -pilot.LEAST_FIT_ESS)[-pilot.LEAST_FIT_ESS]
        stalled = 0 if level > best_level + 0.1 else stalled + 1
        if level > best_level:
            best, best_level = mixture, level
        efficient += trial.ess >= pilot.LEAST_FIT_ESS
        if stalled >= 3 and not efficient:
            return best, efficiencies[-1]
        mixture = _fit(runner, history)
        if efficient >= effort.efficient_rounds or stalled >= 4:
            break
    return mixture, max(efficiencies[-2:])


def _annealed(
    runner: Runner, mixture: Reference, num_stages: int | None, num_moves: int, wanted_ess: float
) -> Run:
    runner.progress("Planning the schedule")
    schedule = _tempered(runner, mixture, num_moves, 0.9)[1]
    if num_stages is not None:
        schedule = respace(schedule, num_stages)
    mover = _mover(num_moves)
    piece = min(piece_size(), _MOVING_BATCH) // 2
    anneal = partial(runner.run, mixture, schedule, mover, piece)
    efficiency = anneal(_MOVING_BATCH // piece).particles.ess / _MOVING_BATCH
    runner.progress("Annealing")
    chains = wanted_ess / max(efficiency, FULL.least_efficiency)
    num_batches = min(_num_batches(chains, _MOVING_BATCH), 32 + math.ceil(wanted_ess / 1000))
    return anneal(num_batches * _MOVING_BATCH // piece)


def _tempered(
    runner: Runner, mixture: Reference | None, num_moves: int, ess_fraction: float
) -> tuple[Weighted, Schedule]:
    path = runner.path.starting_from(mixture)
    shared = path, _mover(num_moves), _MOVING_BATCH, to_device(ess_fraction)
    particles, schedule = Pieces(_temper, shared).one(runner.key())
    return runner.check(runner.collect(particles)), jax.device_put(schedule)


def piece_size() -> int:
    """Chains in one call: always the same, so that scan, pilot and production compile once."""
    return BATCH // 4 if on_cpu() else BATCH


def draw_directly(runner: Runner, mixture: Reference, num_chains: int = BATCH) -> Run:
    size = piece_size()
    return runner.run(mixture, direct_schedule(), Mover(), size, math.ceil(num_chains / size))


def _mover(num_moves: int) -> Mover:
    return Mover(num_moves=to_device(num_moves, int))


def _usual_moves(path: Path) -> int:
    return max(_LEAST_MOVES, path.dim // 2)


def _num_batches(num_chains: float, size: int) -> int:
    return max(2, math.ceil(min(num_chains, _MAX_CHAINS) / size))


def _fit(runner: Runner, history: list[Weighted]) -> Reference:
    points = _thin(runner, Weighted.join(history[-pilot.MEMORY :]))

    def fit(columns: slice) -> Mixture:
        return Pieces(_fit_reference, (points[0][:, columns], *points[1:])).one(runner.key())

    if runner.path.copies is None:
        return fit(slice(None))
    count, size = runner.path.copies
    rest = fit(slice(count * size, None)) if points.position.shape[1] > count * size else None
    return product_of(
        [fit(slice(block * size, (block + 1) * size)) for block in range(count)], rest
    )


def _thin(runner: Runner, particles: Weighted) -> Weighted:
    """Exactly `BATCH` particles that stand for all: padded, or picked by priority sampling."""
    position, log_weight, log_likelihood = particles
    if log_weight.size <= BATCH:
        rows = np.arange(BATCH) % log_weight.size
        padded = np.pad(log_weight, (0, BATCH - log_weight.size), constant_values=-np.inf)
        return Weighted(position[rows], padded, log_likelihood[rows])
    priority = log_weight + runner.rng.standard_exponential(log_weight.size, np.float32)
    order = np.argpartition(-priority, BATCH)
    rows = order[:BATCH]
    return Weighted(
        position[rows], np.maximum(log_weight[rows], priority[order[BATCH]]), log_likelihood[rows]
    )


def _sd_error(run: Run) -> float:
    """The worst relative error of a parameter's sd, which a rare far particle can rule."""
    weight, errors = run.weight, [0.0]
    for values in run.scalars.values():
        mean, sd = weights.mean_and_sd(values, weight)
        if sd > 1e-6 * abs(mean):
            excess = weight * (((values - mean) / sd) ** 2 - 1)
            errors.append((excess**2).sum() ** 0.5 / 2)
    return max(errors)
