"""How many sources: each number is sought from where one fewer was found."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
import xarray as xr
from jaxtyping import Array

from jaxrecon.analysis.auto import BATCH, BRIEF, FULL
from jaxrecon.analysis.devices import stacked, to_device
from jaxrecon.analysis.runs import Run
from jaxrecon.analysis.sources.hypotheses import (
    Posterior,
    Verdict,
    averaged,
    table_of,
    unless_ruled_out,
)
from jaxrecon.analysis.sources.quantities import named_quantities
from jaxrecon.analysis.sources.solver import Solver, scan_of, without_samples
from jaxrecon.io.errors import require
from jaxrecon.sampling.mixture import Mixture
from jaxrecon.sampling.product import Product
from jaxrecon.sampling.weights import Evidence
from jaxrecon.source.model import SourceModel
from jaxrecon.source.samples import Samples
from jaxrecon.source.several import SeveralSources

_COUNT_STREAMS = 3
# A spare source can hide in many thin places. Moves do not find them sooner than more draws do.
_SEVERAL = BRIEF._replace(
    efficient_rounds=5, round_size=3 * BATCH, tolerated_error=0.15, max_chains=2**19
)
_REPORTED = _SEVERAL._replace(
    summary_ess=4000, efficient_rounds=2, least_ess=2000, tolerated_error=0, max_chains=2**20
)


class _Rung(NamedTuple):
    model: SeveralSources
    run: Run
    blind: Run  # Without the samples: its evidence is the share of the prior that the cut keeps.


def compare_counts(
    solver: Solver, models: Sequence[SourceModel], counts: range
) -> tuple[Posterior, xr.Dataset]:
    """The posterior of the most probable number, and the table of them all."""
    ladders = solver.each(
        "Member", lambda own, member: _ladder(own, models[member], member, max(counts)), len(models)
    )
    rungs = {count: [ladder[count - 1] for ladder in ladders] for count in counts}
    runs = {count: averaged(_normalised(own)) for count, own in rungs.items()}
    best = max(counts, key=lambda count: runs[count].evidence.log_evidence)
    require(
        bool(runs[best].parameters),
        f"No {min(counts)} sources from the prior each show in a sample of their own. Lower "
        "source.count, or widen the prior.",
    )
    level = max(rung.run.evidence.log_evidence for rung in rungs[best])

    def polished(own: Solver, member: int) -> _Rung:
        model, run, blind = rung = rungs[best][member]
        enough = run.evidence.ess > _REPORTED.summary_ess or run.evidence.log_evidence < level - 3
        if enough or run.reference is None:
            return rung
        name, scan = (_COUNT_STREAMS, member, best, 2), (run.reference, _REPORTED.round_size)
        return _Rung(model, _for(own, best).anneal(model, name, [scan], _REPORTED), blind)

    members = _normalised(solver.each("Member", polished, len(models)))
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
        name, anneal = (_COUNT_STREAMS, member, count), _for(solver, count).anneal
        model = SeveralSources(one, _margin(one.samples), count)
        anywhere = [(Product(stacked([scan] * count), rest), BATCH)]
        unseen = replace(model, one=without_samples(one))
        blind = unless_ruled_out(solver.anneal, unseen, (*name, 0), anywhere, BRIEF)
        start = Product(stacked([*found, *[scan] * (count - len(found))]), rest)
        scans, effort = [(start, count * solver.scan_size)], _SEVERAL if count > 1 else FULL
        run = (
            unless_ruled_out(anneal, model, (*name, 1), scans, effort)
            if blind.parameters
            else blind
        )
        ladder.append(_Rung(model, run, blind))
        if isinstance(run.reference, Product):
            found = [Mixture(*block) for block in zip(*run.reference.blocks, strict=True)]
    return ladder


def _normalised(rungs: Sequence[_Rung]) -> list[Run]:
    """By the members' mean share. Each one's own would reward those under which little shows."""
    log_share, share_error, _ = averaged([rung.blind for rung in rungs]).evidence

    def normalised(run: Run) -> Run:
        log_evidence, error, ess = run.evidence
        return replace(
            run,
            particles=run.particles._replace(log_weight=run.particles.log_weight - log_share),
            estimate=Evidence(log_evidence - log_share, np.hypot(error, share_error), ess),
        )

    return [normalised(rung.run) if rung.run.parameters else rung.run for rung in rungs]


def _for(solver: Solver, count: int) -> Solver:
    target = min(solver.settings.error_target * count, 1)
    solver = replace(solver, settings=replace(solver.settings, error_target=target))
    return solver.labelled(f"{count} source{'s' * (count > 1)}: ")


def _margin(samples: Samples) -> Array:
    """Twice the threshold, since a fainter source is lost in the transport's error.

    It is less if even the strongest detection is faint, or that would have no source.
    """
    present, detected, value, _, threshold, *_ = jax.device_get(samples)
    factor = min(2, (value / threshold)[detected].max() / 2)
    return to_device(np.where(present, factor * threshold, np.inf))
