"""Hypotheses weighed by their evidence: averaged into one posterior, or set out in a table."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import softmax

from jaxrecon.analysis.results import summary_of
from jaxrecon.analysis.runs import Run, Weighted, ZeroLikelihoodError
from jaxrecon.analysis.sources.solver import Model
from jaxrecon.io.errors import listing
from jaxrecon.sampling.weights import Evidence

_NEGLIGIBLE = 1e-5  # A probability so small that a rough ln Z changes no answer.


class Verdict(NamedTuple):
    """What a table keeps of a run."""

    log_evidence: float
    error: float
    converged: bool
    summary: xr.Dataset | None

    @staticmethod
    def of(run: Run) -> "Verdict":
        log_evidence, error, _ = run.evidence
        summary = summary_of(run) if run.parameters else None
        return Verdict(float(log_evidence), float(error), run.converged, summary)


class Posterior(NamedTuple):
    """A hypothesis under each member of an ensemble. `run` has their particles, in that order."""

    run: Run
    models: Sequence[Model]
    members: Sequence[Run]

    @property
    def member_of(self) -> np.ndarray:
        """Each particle's."""
        sizes = [run.particles.log_weight.size for run in self.members]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def best_member(self) -> int:
        return int(np.argmax([run.evidence.log_evidence for run in self.members]))


def ruled_out() -> Run:
    """The run of a hypothesis whose evidence is zero."""
    nothing = Weighted(np.zeros((0, 0)), np.zeros(0), np.zeros(0))
    return Run(nothing, 1, np.nan, 0, Evidence(-np.inf, 0.0, 0.0))


def unless_ruled_out(solve: Callable[..., Run], *arguments: object) -> Run:
    try:
        return solve(*arguments)
    except ZeroLikelihoodError:
        return ruled_out()


def averaged(runs: Sequence[Run]) -> Run:
    """Runs of equal prior probability as one, whose mean weight is their mean evidence."""
    count, possible = len(runs), [run for run in runs if run.parameters]
    if count == 1 or not possible:
        return runs[0]
    runs = possible
    log_evidence, error, ess = np.transpose([run.evidence for run in runs]).astype(float)
    share, sizes = softmax(log_evidence), np.array([run.particles.log_weight.size for run in runs])
    parts = [
        run.particles._replace(
            log_weight=run.particles.log_weight + np.log(sizes.sum() / count / size)
        )
        for run, size in zip(runs, sizes, strict=True)
    ]
    mattering = [run for run, own in zip(runs, share, strict=True) if own > _NEGLIGIBLE]
    best = runs[share.argmax()]
    return Run(
        Weighted.join(parts),
        best.num_stages,
        best.acceptance,
        best.unmixed_stages,
        Evidence(
            np.logaddexp.reduce(log_evidence) - np.log(count),
            np.linalg.norm(share * error),
            1 / (share**2 / ess).sum(),
        ),
        parameters={
            name: np.concatenate([run.parameters[name] for run in runs]) for name in best.parameters
        },
        converged=all(run.converged for run in mattering),
        warnings=list(dict.fromkeys(warning for run in mattering for warning in run.warnings)),
    )


def table_of(
    dim: str, verdicts: Mapping, prior: Sequence[float] | np.ndarray | None = None
) -> xr.Dataset:
    """Each hypothesis's evidence, probability and summary, over `dim`. No prior is an even one."""
    log_evidence, error, converged, summaries = zip(*verdicts.values(), strict=True)
    prior = np.ones(len(verdicts)) if prior is None else np.asarray(prior, float)
    with np.errstate(divide="ignore"):
        probability = softmax(np.log(prior) + log_evidence)
    columns = {
        "prior_probability": prior / prior.sum(),
        "probability": probability,
        "log_evidence": log_evidence,
        "log_evidence_error": error,
        "converged": converged,
    }
    known = {row: one for row, one in enumerate(summaries) if one is not None}
    names = list(dict.fromkeys(n for one in known.values() for n in one["parameter"].values))
    first = next(iter(known.values()))
    table = xr.Dataset(
        {name: (dim, np.array(values)) for name, values in columns.items()},
        {dim: list(verdicts), "parameter": names, "level": first["level"].values},
    )
    for figure, example in first.data_vars.items():
        values = np.full((len(verdicts), len(names), *example.shape[1:]), np.nan)
        for row, one in known.items():
            places = [names.index(name) for name in one["parameter"].values]
            values[row, places] = one[figure].values
        table[figure] = (dim, *example.dims), values
    return table


def unconverged(table: xr.Dataset, dim: str) -> list[str]:
    """A warning about the rows whose evidence matters and is not to be trusted."""
    probability, error = table["probability"].values, table["log_evidence_error"].values
    # An error that large rests on a few draws, and may be far larger.
    matters = np.where(
        error > 0.5, probability > _NEGLIGIBLE, probability * np.expm1(3 * error) > 0.05
    )
    rows = ~table["converged"].values & matters
    if not rows.any():
        return []
    return [
        f"Not converged: ln Z missed its target for the {dim} {listing(table[dim].values[rows])}, "
        f"so the probability of each {dim} is rough. Narrow the prior, or try other seeds."
    ]
