"""A smooth posterior of many dimensions: draws by NUTS, and the evidence by bridge sampling."""

import numpy as np
from jaxtyping import Array
from scipy.special import expit

from jaxrecon.analysis.auto import BATCH, draw_directly
from jaxrecon.analysis.devices import compiled, to_device
from jaxrecon.analysis.runs import Run, Runner, Weighted
from jaxrecon.analysis.seeds import as_key
from jaxrecon.analysis.settings import Sampler
from jaxrecon.analysis.spread import Spread
from jaxrecon.sampling import Path
from jaxrecon.sampling.diagnostics import effective_sample_size, r_hat
from jaxrecon.sampling.gradients import Chain, nuts
from jaxrecon.sampling.mixture import Mixture, fit_mixture
from jaxrecon.sampling.weights import Evidence

_NUM_CHAINS, _NUM_DRAWS = 4, 1000
_RETRY_THINNING = (3, 6)
_MAX_R_HAT, _LEAST_ESS = 1.05, 200
_ERROR_ALLOWANCE = 5  # Times `error_target`: a bridge from few draws is far less sharp.
_STRANDED = 15  # A chain this far below the best in mean log density is in a mode of no weight.

_fit_mixture = compiled(fit_mixture)


def run_nuts(runner: Runner, settings: Sampler, scan: Mixture) -> Run:
    """The chains start from the best draws of `scan`."""
    runner.progress("Searching")
    found = runner.check(draw_directly(runner, scan).particles)
    starts = found.position[np.argsort(-found.log_likelihood)[:_NUM_CHAINS]]
    run, starts = _attempt(runner, settings, scan, starts, 1)
    for thin in _RETRY_THINNING:
        if not run.converged:
            run, starts = _attempt(runner, settings, scan, starts, thin)
    return runner.finish(run)


def _attempt(
    runner: Runner, settings: Sampler, scan: Mixture, starts: np.ndarray, thin: int
) -> tuple[Run, np.ndarray]:
    """Also returns where another attempt should start."""
    runner.progress("Sampling with NUTS")
    chains = _chain(
        [(runner.stream(), start) for start in starts], runner.path, to_device(thin, int)
    )
    position, log_density, diverged = map(np.stack, zip(*chains, strict=True))
    runner.progress("Estimating the evidence")
    run = _weighed(runner, position, len(scan.log_share), thin)
    worst, (_, error, ess) = float(r_hat(position).max()), run.evidence
    allowed = _ERROR_ALLOWANCE * settings.error_target
    if not (worst <= _MAX_R_HAT and ess >= _LEAST_ESS and error <= allowed):
        run.converged = False
        run.warnings.append(
            f"Not converged: NUTS ended with an R-hat of {worst:.3g}, {ess:.0f} effective draws "
            f"and an error in ln Z of {error:.2g}. Several histories may fit. Raise "
            "source.smoothing_h, or narrow source.time."
        )
    if diverged.mean() > 0.05:
        run.warnings.append(
            f"{diverged.mean():.0%} of the steps of NUTS diverged, so the intervals may be too "
            "narrow. Widen any bound that the posterior piles up at, or raise source.smoothing_h."
        )
    level = log_density.mean(1)
    stranded = (level < level.max() - _STRANDED)[:, None]
    return run, np.where(stranded, position[level.argmax(), -_NUM_CHAINS:], position[:, -1])


def bridge(posterior: np.ndarray, reference: np.ndarray) -> tuple[float, float]:
    """ln Z and its error, by Meng and Wong's optimal bridge.

    The arguments are ln(prior x likelihood / q) at the posterior's draws, over (chain, draw), and
    at independent draws from q. The error is Fruehwirth-Schnatter's, with the chains' correlation.
    """
    log_evidence, size = float(np.median(posterior)), _least_ess(posterior[..., None])
    odds = np.log(reference.size / size)

    def overlaps(log_evidence: float) -> tuple[np.ndarray, np.ndarray]:
        middle = log_evidence + odds
        return expit(reference - middle) + 1e-300, expit(middle - posterior) + 1e-300

    for _ in range(100):
        forward, backward = overlaps(log_evidence)
        log_evidence += float(odds + np.log(forward.mean() / backward.mean()))
    forward, backward = overlaps(log_evidence)
    variance = forward.var() / forward.mean() ** 2 / forward.size
    variance += backward.var() / backward.mean() ** 2 / _least_ess(backward[..., None])
    return log_evidence, float(variance**0.5)


def _weighed(runner: Runner, position: np.ndarray, num_components: int, effort: int) -> Run:
    """q is fitted to each chain's first half, since draws that it has seen would bias ln Z."""
    half, dim = _NUM_DRAWS // 2, position.shape[2]
    seen = position[:, :half].reshape(-1, dim)
    mixture = _fit_mixture(runner.key(), seen, to_device(len(seen)), num_components)
    densities = _evaluate(runner.path.starting_from(mixture), position.reshape(-1, dim)).extra
    ratio = np.asarray(densities.log_ratio, float).reshape(position.shape[:2])
    drawn = draw_directly(runner, mixture, 2 * BATCH * effort).particles
    log_evidence, error = bridge(ratio[:, half:], drawn.log_weight.astype(float))
    particles = Weighted(
        position.reshape(-1, dim),
        np.full(ratio.size, log_evidence),
        np.asarray(densities.log_likelihood),
    )
    return Run(particles, 0, np.nan, 0, Evidence(log_evidence, error, _least_ess(position)))


def _least_ess(draws: np.ndarray) -> float:
    return float(effective_sample_size(draws).min())


@Spread
def _chain(item: tuple[Array, Array], path: Path, thin: Array) -> Chain:
    return nuts(as_key(item[0]), path, item[1], _NUM_DRAWS, thin)


@compiled
def _evaluate(path: Path, positions: Array) -> object:
    return path.evaluate(positions, 1.0)
