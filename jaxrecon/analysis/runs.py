"""Batches of annealing chains, launched from the host and gathered there."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxrecon.analysis.devices import replicated
from jaxrecon.analysis.seeds import as_key, check_seed, stream
from jaxrecon.analysis.spread import Spread
from jaxrecon.io.errors import InputError
from jaxrecon.sampling import Mover, Path, Schedule, anneal, weights
from jaxrecon.sampling.annealing import Particles
from jaxrecon.sampling.path import Reference


@Spread
def _anneal(bits: Array, path: Path, schedule: Schedule, mover: Mover, size: int) -> Particles:
    return anneal(as_key(bits), path, schedule, mover, size)


class SamplingError(InputError):
    """A likelihood that cannot be sampled: NaN, zero everywhere, or too coarsely rounded."""


class ZeroLikelihoodError(SamplingError):
    """Among several hypotheses, this only rules one out."""


class Weighted(NamedTuple):
    position: np.ndarray
    log_weight: np.ndarray
    log_likelihood: np.ndarray

    @staticmethod
    def join(parts: Sequence["Weighted"]) -> "Weighted":
        return Weighted(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    @property
    def ess(self) -> float:
        return float(weights.effective_size(self.log_weight))


@dataclass
class Run:
    """The particles that make a result, and how they were made."""

    particles: Weighted
    num_stages: int
    acceptance: float  # NaN if no move was needed.
    unmixed_stages: int
    estimate: weights.Evidence | None = None  # If the weights alone do not give it.
    reference: Reference | None = None  # That the chains started from.
    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    converged: bool = True
    warnings: list[str] = field(default_factory=list)

    @property
    def evidence(self) -> weights.Evidence:
        return self.estimate or weights.evidence(self.particles.log_weight.astype(float))

    @property
    def weight(self) -> np.ndarray:
        return weights.normalise(self.particles.log_weight.astype(float))

    @property
    def scalars(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in self.parameters.items() if values.ndim == 1}


class Runner:
    """Hands out independent random streams, and stops a run whose likelihood fails.

    `parameters` gives the named values at (point, dim), from the path and any random streams that
    it needs. `progress` is told of each step. Runners with one seed and another `name` are
    independent.
    """

    def __init__(
        self,
        seed: int,
        path: Path,
        parameters: Callable[[Path, Iterator[np.ndarray], np.ndarray], dict[str, np.ndarray]],
        progress: Callable[[str], object],
        name: tuple[int, ...] = (),
    ) -> None:
        check_seed(seed)
        self.path, self.progress = path, progress
        self.rng = np.random.default_rng([seed, *name])
        self._streams = (stream(seed, *name, number) for number in count())
        self._parameters, self._everywhere = parameters, replicated(path)

    def key(self) -> PRNGKeyArray:
        return as_key(self.stream())

    def stream(self) -> np.ndarray:
        return next(self._streams)

    def describe(self, position: np.ndarray) -> str:
        parameters = self._parameters(self._everywhere, self._streams, position[None])
        return ", ".join(
            f"{name} = {' '.join(f'{value:.6g}' for value in values.flat)}"
            for name, values in parameters.items()
        )

    def finish(self, run: Run) -> Run:
        """Check a run that is to make a result, and give its particles their parameters."""
        self._check_precision(self.check(run.particles))
        run.parameters = self._parameters(self._everywhere, self._streams, run.particles.position)
        return run

    def run(
        self,
        mixture: Reference | None,
        schedule: Schedule,
        mover: Mover,
        piece: int,
        num_pieces: int,
    ) -> Run:
        """Pieces of `piece` chains each, which start from the mixture or else from the prior."""
        path = self._everywhere.starting_from(mixture)
        batches = _anneal(list(islice(self._streams, num_pieces)), path, schedule, mover, piece)
        particles = Weighted.join([self.collect(batch) for batch in batches])
        tallies = [batch.tally for batch in batches]
        moves = sum(int(tally.moves) for tally in tallies)
        accepted = sum(float(tally.accepted) for tally in tallies)
        return Run(
            particles,
            int((np.asarray(schedule.betas) < 1).sum()) + 1,
            accepted / moves if moves else np.nan,
            max(int(tally.unmixed_stages) for tally in tallies),
            reference=mixture,
        )

    def collect(self, batch: Particles) -> Weighted:
        fault = batch.tally.fault
        if int(fault.total):
            raise SamplingError(
                "The log likelihood is NaN or +inf at "
                f"{self.describe(np.asarray(fault.position))}. Correct it, or keep the prior away "
                "from there."
            )
        return Weighted(
            *map(np.asarray, (batch.position, batch.log_weight, batch.densities.log_likelihood))
        )

    def check(self, particles: Weighted) -> Weighted:
        """Refuse particles from which nothing can be learned."""
        best = particles.log_weight.argmax()
        if not particles.log_weight[best] > -np.inf:
            raise ZeroLikelihoodError(
                f"The likelihood is zero at all {particles.log_weight.size} points tried, such as "
                f"{self.describe(particles.position[best])}. Move or narrow the prior."
            )
        return particles

    def _check_precision(self, particles: Weighted) -> None:
        best = particles.log_weight.argmax()
        log_likelihood = particles.log_likelihood[best]
        if (rounding := abs(np.spacing(log_likelihood))) > 0.1:
            raise SamplingError(
                f"The log likelihood is {log_likelihood:.3g} at "
                f"{self.describe(particles.position[best])}, where its precision is only "
                f"{rounding:.2g}. Remove a constant from it, or enable 64-bit JAX."
            )
