"""How many sources: each number is sought from where one fewer was found."""

from collections.abc import Sequence
from dataclasses import replace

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
from jaxrecon.analysis.solver import Solver, scan_of, without_samples
from jaxrecon.sampling import Mixture, Product
from jaxrecon.source.model import SourceModel
from jaxrecon.source.samples import Samples
from jaxrecon.source.several import SeveralSources

_COUNT_STREAMS = 3
# A spare source can hide in many thin places. Moves do not find them sooner than more draws do.
_SEVERAL = Effort(
    0, efficient_rounds=5, round_size=3 * BATCH, least_efficiency=5e-4, may_move=False
)


def compare_counts(
    solver: Solver, models: Sequence[SourceModel], counts: range
) -> tuple[Posterior, xr.Dataset]:
    """The posterior of the most probable number, and the table of them all."""
    ladders = solver.each(
        "Member",
        lambda solver, member: _ladder(solver, models[member], member, counts),
        len(models),
    )
    posteriors = {}
    for count in counts:
        several, runs = zip(*(ladder[count] for ladder in ladders), strict=True)
        posteriors[count] = Posterior(named_quantities(averaged(runs), models[0]), several, runs)
    table = table_of("count", {count: Verdict.of(one.run) for count, one in posteriors.items()})
    return posteriors[counts[table["probability"].values.argmax()]], table


def _ladder(
    solver: Solver, one: SourceModel, member: int, counts: range
) -> dict[int, tuple[SeveralSources, Run]]:
    model = SeveralSources(one, _margin(one.samples), to_device(0), 1)
    scan, rest = (
        jax.device_get(scan_of(one, tuple(np.flatnonzero(own).tolist()))) if own.any() else None
        for own in (~one.is_error, one.is_error)
    )
    ladder, found = {}, []
    for count in range(1, max(counts) + 1):
        name, label = (_COUNT_STREAMS, member, count), f"{count} source{'s' * (count > 1)}: "
        own = replace(solver, progress=lambda step, label=label: solver.progress(label + step))
        blind = replace(model, one=without_samples(one), count=count)
        anywhere = Product(stacked([scan] * count), rest)
        seen = own.anneal(blind, (*name, 0), [(anywhere, BATCH)], BRIEF).evidence

        several = replace(blind, one=one, log_seen=to_device(seen.log_evidence))
        target = min(solver.settings.error_target * count, 1)
        own = replace(own, settings=replace(solver.settings, error_target=target))
        scans = [(Product(stacked([*found, scan]), rest), count * solver.scan_size)]
        run = own.anneal(several, (*name, 1), scans, _SEVERAL if count > 1 else FULL)
        run.estimate = run.evidence._replace(error=np.hypot(run.evidence.error, seen.error))
        ladder[count] = several, run
        if isinstance(run.reference, Product):
            found = [Mixture(*block) for block in zip(*run.reference.blocks, strict=True)]
    return ladder


def _margin(samples: Samples) -> Array:
    """Twice the threshold, since a fainter source is lost in the transport's error.

    It is less if even the strongest detection is faint, or that would have no source.
    """
    present, detected, value, _, threshold, *_ = jax.device_get(samples)
    factor = min(2, (value / threshold)[detected].max() / 2)
    return to_device(np.where(present, factor * threshold, np.inf))
