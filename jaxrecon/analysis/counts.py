"""How many sources: each number is sought from where one fewer was found."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
import xarray as xr
from jaxtyping import Array

from jaxrecon.analysis.auto import BATCH, BRIEF, FULL, Effort
from jaxrecon.analysis.devices import stacked
from jaxrecon.analysis.hypotheses import Posterior, Verdict, averaged, table_of
from jaxrecon.analysis.packing import to_device
from jaxrecon.analysis.quantities import named_quantities
from jaxrecon.analysis.runs import Run
from jaxrecon.analysis.solver import Name, Solver, scan_of, without_samples
from jaxrecon.sampling import Mixture, Product
from jaxrecon.source.model import SourceModel
from jaxrecon.source.samples import Samples
from jaxrecon.source.several import SeveralSources

_COUNT_STREAMS = 3
# A spare source can hide in many thin places. Moves do not find them sooner than more draws do.
_SEVERAL = BRIEF._replace(efficient_rounds=5, round_size=3 * BATCH, least_efficiency=5e-4)
_REPORTED = _SEVERAL._replace(summary_ess=4000, efficient_rounds=2, least_efficiency=2e-3)


class _Rung(NamedTuple):
    model: SeveralSources
    run: Run
    seen_error: float  # Of the model's `log_seen`.


def compare_counts(
    solver: Solver, models: Sequence[SourceModel], counts: range
) -> tuple[Posterior, xr.Dataset]:
    """The posterior of the most probable number, and the table of them all."""
    ladders = solver.each(
        "Member", lambda own, member: _ladder(own, models[member], member, max(counts)), len(models)
    )
    rungs = {count: [ladder[count - 1] for ladder in ladders] for count in counts}
    runs = {count: averaged([rung.run for rung in own]) for count, own in rungs.items()}
    best = max(counts, key=lambda count: runs[count].evidence.log_evidence)

    def polished(own: Solver, member: int) -> Run:
        rung = rungs[best][member]
        weighs = rung.run.evidence.log_evidence > runs[best].evidence.log_evidence - 3
        if (
            not weighs
            or rung.run.reference is None
            or rung.run.evidence.ess > _REPORTED.summary_ess
        ):
            return rung.run
        scan = rung.run.reference, _REPORTED.round_size
        name = (_COUNT_STREAMS, member, best, 2)
        return _sampled(own, rung.model, rung.seen_error, name, scan, _REPORTED).run

    members = solver.each("Member", polished, len(models))
    runs[best] = averaged(members)
    runs = {count: named_quantities(run, models[0]) for count, run in runs.items()}
    table = table_of("count", {count: Verdict.of(run) for count, run in runs.items()})
    return Posterior(runs[best], [rung.model for rung in rungs[best]], members), table


def _ladder(solver: Solver, one: SourceModel, member: int, most: int) -> list[_Rung]:
    scan, rest = (
        jax.device_get(scan_of(one, tuple(np.flatnonzero(own).tolist()))) if own.any() else None
        for own in (~one.is_error, one.is_error)
    )
    ladder, found = [], []
    for count in range(1, most + 1):
        name = (_COUNT_STREAMS, member, count)
        blind = SeveralSources(without_samples(one), _margin(one.samples), to_device(0), count)
        anywhere = Product(stacked([scan] * count), rest)
        seen = _for(solver, count).anneal(blind, (*name, 0), [(anywhere, BATCH)], BRIEF).evidence
        model = replace(blind, one=one, log_seen=to_device(seen.log_evidence))
        start = Product(stacked([*found, scan]), rest), count * solver.scan_size
        effort = _SEVERAL if count > 1 else FULL
        ladder.append(_sampled(solver, model, seen.error, (*name, 1), start, effort))
        if isinstance(reference := ladder[-1].run.reference, Product):
            found = [Mixture(*block) for block in zip(*reference.blocks, strict=True)]
    return ladder


def _sampled(
    solver: Solver,
    model: SeveralSources,
    seen_error: float,
    name: Name,
    scan: tuple,
    effort: Effort,
) -> _Rung:
    settings = replace(
        solver.settings, error_target=min(solver.settings.error_target * model.count, 1)
    )
    run = replace(_for(solver, model.count), settings=settings).anneal(model, name, [scan], effort)
    run.estimate = run.evidence._replace(error=np.hypot(run.evidence.error, seen_error))
    return _Rung(model, run, seen_error)


def _for(solver: Solver, count: int) -> Solver:
    return solver.labelled(f"{count} source{'s' * (count > 1)}: ")


def _margin(samples: Samples) -> Array:
    """Twice the threshold, since a fainter source is lost in the transport's error.

    It is less if even the strongest detection is faint, or that would have no source.
    """
    present, detected, value, _, threshold, *_ = jax.device_get(samples)
    factor = min(2, (value / threshold)[detected].max() / 2)
    return to_device(np.where(present, factor * threshold, np.inf))
