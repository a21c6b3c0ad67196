"""The `published` method: the paper's schedule, from the prior."""

import math

from jaxrecon.analysis.devices import devices, on_cpu, to_device
from jaxrecon.analysis.runs import Run, Runner, Weighted
from jaxrecon.analysis.settings import Sampler
from jaxrecon.sampling import Mover, published_schedule

_LEAST_ESS = 100
_POPULATION = 1000  # Chains that share an archive, on a CPU. An accelerator holds one population.


def run_published(runner: Runner, settings: Sampler) -> Run:
    limit = None if settings.r_hat_limit is None else to_device(settings.r_hat_limit)
    mover = Mover(num_moves=to_device(settings.num_moves or 1, int), r_hat_limit=limit)
    runner.progress("Annealing")
    num_populations = math.ceil(settings.num_chains / _POPULATION)
    if not on_cpu():
        num_populations = min(num_populations, len(devices()))
    size = math.ceil(settings.num_chains / num_populations)
    run = runner.run(None, published_schedule(), mover, size, num_populations)
    run.particles = Weighted(*(column[: settings.num_chains] for column in run.particles))
    runner.finish(run)
    if (ess := run.particles.ess) < max(_LEAST_ESS, 0.02 * settings.num_chains):
        run.converged = False
        run.warnings.append(
            f"Not converged: the weights have collapsed, and {settings.num_chains} chains are "
            f"worth only {ess:.1f} draws. Neither ln Z, its error nor the posterior can be "
            "trusted. Use the method auto."
        )
    if run.unmixed_stages:
        run.warnings.append(
            f"At {run.unmixed_stages} stages, R-hat was still above {settings.r_hat_limit} after "
            "the most moves allowed. The weights remain valid."
        )
    return run
