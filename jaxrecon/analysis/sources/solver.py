"""One run of a source hypothesis, by whichever method suits it, and many such runs side by side."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import equinox as eqx
import jax
import jax.random as jr
import numpy as np
from jaxtyping import Array

from jaxrecon.analysis.auto import BATCH, BRIEF, FULL, Effort, piece_size, run_auto
from jaxrecon.analysis.devices import on_cpu, to_device, with_settings
from jaxrecon.analysis.nuts import run_nuts
from jaxrecon.analysis.published import run_published
from jaxrecon.analysis.runs import Run, Runner, Weighted
from jaxrecon.analysis.seeds import as_key
from jaxrecon.analysis.settings import Sampler
from jaxrecon.analysis.sources.domain import Domain
from jaxrecon.analysis.spread import Spread
from jaxrecon.io.threads import num_cores
from jaxrecon.sampling import Path
from jaxrecon.sampling.path import Reference
from jaxrecon.source.model import SourceModel
from jaxrecon.source.profiles import ProfileRelease
from jaxrecon.source.releases import Parameters
from jaxrecon.source.scan import scan_reference
from jaxrecon.source.several import SeveralSources
from jaxrecon.source.transport_errors import ERROR_PARAMETERS

type Model = SourceModel | SeveralSources
type Name = tuple[int, ...]  # Tells a run's random streams from those of the others.

_ORDER = ("lon", "lat", "start_h", "stop_h", "duration_h", "log10_rate", "log10_amount")
_MOST_AT_ONCE = 8

scan_of = eqx.filter_jit(scan_reference)


@dataclass(frozen=True)
class Solver:
    """What the runs of one call share. Models of one structure also share their compiled code."""

    domain: Domain
    settings: Sampler
    method: str
    seed: int
    progress: Callable[[str], object]
    threads: bool = True  # Two threads must not trace users' code at once: NumPyro's would break.

    @property
    def scan_size(self) -> int:
        """Several times in every cell, up to a limit. Later rounds close in from where they hit."""
        columns, rows = self.domain.columns, self.domain.rows
        num_cells = columns.count * rows.count if columns and rows else 1
        return BATCH * min(math.ceil(num_cells * min(self.domain.steps.count, 12) / BATCH), 32)

    def solve(self, model: SourceModel, name: Name) -> Run:
        if self.method == "auto" and isinstance(model.release, ProfileRelease):
            return run_nuts(self._runner(model, name), self.settings, scan_of(model))
        scans: list[tuple[Reference, int]] = [(scan_of(model), self.scan_size)]
        if model.terms and self.method == "auto":
            # The other data may allow a region far smaller than a cell.
            allowed = self.briefly(without_samples(model), (*name, 0)).reference
            assert allowed is not None
            scans.append((allowed, 8 * BATCH))
        return self.anneal(model, name, scans)

    def briefly(self, model: SourceModel, name: Name) -> Run:
        if model.dim:
            return self.anneal(model, name, [(scan_of(model), BATCH)], BRIEF)
        log_likelihood = np.asarray(model(to_device([])))[None]
        particle = Weighted(np.zeros((1, 0), log_likelihood.dtype), log_likelihood, log_likelihood)
        return self._runner(model, name).finish(Run(particle, 1, np.nan, 0))

    def anneal(
        self,
        model: Model,
        name: Name,
        scans: Sequence[tuple[Reference, int]],
        effort: Effort = FULL,
    ) -> Run:
        runner = self._runner(model, name)
        if self.method == "published":
            return run_published(runner, self.settings)
        return run_auto(runner, self.settings, scans, effort)

    def each[Outcome](
        self, label: str, work: Callable[["Solver", int], Outcome], count: int
    ) -> list[Outcome]:
        """`work` of each number. One run's draws fill the cores while another one fits."""

        def one(number: int) -> Outcome:
            return work(self.labelled(f"{label} {number + 1} of {count}: " * (count > 1)), number)

        first = one(0)  # Alone, since it compiles for them all.
        if not self.threads or count < 3:
            return [first, *map(one, range(1, count))]
        pool = ThreadPoolExecutor(min(num_cores(), _MOST_AT_ONCE))
        try:
            return [first, *pool.map(with_settings(one), range(1, count))]
        finally:
            pool.shutdown(cancel_futures=True)

    def labelled(self, prefix: str) -> "Solver":
        return replace(self, progress=lambda step: self.progress(prefix + step))

    def _runner(self, model: Model, name: Name) -> Runner:
        return Runner(self.seed, model.path(on_cpu=on_cpu()), _parameters, self.progress, name)


def without_samples(model: SourceModel) -> SourceModel:
    """Its likelihood is that of the other data alone, and it shares the model's compiled code."""
    absent = to_device(np.zeros(model.samples.present.shape), bool)
    return replace(model, samples=model.samples._replace(present=absent))


def in_order(parameters: dict[str, Any]) -> dict[str, Any]:
    """As people read them: place, time, strength, the release's own, and the errors'."""

    def rank(name: str) -> int:
        ranks = [rank for rank, start in enumerate(_ORDER) if name.startswith(start)]
        return ranks[0] if ranks else len(_ORDER) + (name in ERROR_PARAMETERS)

    return {name: parameters[name] for name in sorted(sorted(parameters), key=rank)}


def _parameters(
    path: Path, streams: Iterator[np.ndarray], position: np.ndarray
) -> dict[str, np.ndarray]:
    size = min(len(position), piece_size())
    padded = np.resize(position, (-(-len(position) // size), size, position.shape[1]))
    items = list(zip(padded, streams, strict=False))
    batches = _draw_parameters(items, path.log_likelihood, path.batch_size)
    return {
        name: np.concatenate([batch[name] for batch in batches])[: len(position)]
        for name in in_order(batches[0])
    }


@Spread
def _draw_parameters(item: tuple[Array, Array], model: Model, batch_size: int) -> Parameters:
    positions, bits = item
    both = (jr.split(as_key(bits), len(positions)), positions)
    return jax.lax.map(lambda pair: model.draw_parameters(*pair), both, batch_size=batch_size)
