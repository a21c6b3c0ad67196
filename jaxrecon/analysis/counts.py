"""How many sources: each number is sought from where one fewer was found."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
import xarray as xr

from jaxrecon.analysis.auto import BATCH, FULL, Effort
from jaxrecon.analysis.hypotheses import Posterior, Verdict, averaged, table_of
from jaxrecon.analysis.packing import to_device
from jaxrecon.analysis.quantities import named_quantities
from jaxrecon.analysis.runs import Run
from jaxrecon.analysis.solver import Solver, scan_of, without_samples
from jaxrecon.sampling import Product
from jaxrecon.source.model import SourceModel
from jaxrecon.source.several import SeveralSources

_COUNT_STREAMS = 3
# A spare source can hide in many thin places. Moves do not find them sooner than more draws do.
_SEVERAL = Effort(0, efficient_rounds=5, round_size=3, least_efficiency=5e-4, may_move=False)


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
    threshold = to_device(np.where(one.samples.present, one.samples.threshold, np.inf))
    model = SeveralSources(without_samples(one), threshold, to_device(0), 1)
    scan, rest = (
        jax.device_get(scan_of(one, tuple(np.flatnonzero(own).tolist()))) if own.any() else None
        for own in (~model.shared, model.shared)
    )
    start = Product(jax.tree.map(lambda leaf: leaf[None], scan), rest)
    seen = solver.anneal(model, (_COUNT_STREAMS, member, 0), [(start, BATCH)]).evidence
    model = replace(model, one=one, log_seen=to_device(seen.log_evidence))

    ladder = {}
    for count in range(1, max(counts) + 1):
        model = replace(model, count=count)
        label = f"{count} source{'s' * (count > 1)}: "
        target = min(solver.settings.error_target * count, 1)
        own = replace(
            solver,
            settings=replace(solver.settings, error_target=target),
            progress=lambda step, label=label: solver.progress(label + step),
        )
        scans = [(start, count * solver.scan_size)]
        effort = _SEVERAL if count > 1 else FULL
        run = own.anneal(model, (_COUNT_STREAMS, member, count), scans, effort)
        ladder[count] = model, run
        if isinstance(found := run.reference, Product):
            blocks = jax.tree.map(lambda old, new: np.vstack([old, new[None]]), found.blocks, scan)
            start = Product(blocks, found.rest)
    return ladder
