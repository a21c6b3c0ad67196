"""Time to an error of 0.05 in ln Z: a run's mean seconds x its mean squared error / 0.05^2."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from jaxrecon.analysis.anneal import anneal
from jaxrecon.analysis.sources.locate import locate
from jaxrecon.bench.timing import timed
from jaxrecon.io.fields import Fields
from jaxrecon.simulate.scalable import network_case
from jaxrecon.simulate.targets import HARD_TARGETS

ERROR = 0.05


def of_source(quick: bool) -> dict[str, Any]:
    """The fields are packed once. No exact ln Z is known, so a bias of all seeds would not show."""
    case = network_case()
    assert isinstance(case.fields, xr.DataArray)
    case = replace(case, fields=Fields(case.fields))
    return time_to_error(lambda seed: locate(case, seed=seed), 8 if quick else 20)


def of_target(quick: bool, name: str) -> dict[str, Any]:
    target = HARD_TARGETS[name]()
    return time_to_error(
        lambda seed: anneal(target.prior, target.log_likelihood, seed=seed),
        4 if quick else 10,
        target.log_evidence,
    )


def time_to_error(
    run: Callable[[int], xr.DataTree], num_seeds: int, exact: float | None = None
) -> dict[str, Any]:
    names = ("log_evidence", "log_evidence_error", "converged")
    timing = timed(run, num_seeds, lambda result: [result.attrs[name] for name in names])
    found, stated, converged = np.transpose(timing.summaries)
    square = found.var(ddof=1) if exact is None else np.mean((found - exact) ** 2)
    return {
        "seeds": num_seeds,
        "converged": bool(converged.all()),
        "log_evidence": float(found.mean()),
        "error_against": "seeds' mean" if exact is None else "exact ln Z",
        "rms_error": float(square**0.5),
        "stated_error": float(np.mean(stated**2) ** 0.5),
        "seconds_to_0.05": float(np.mean(timing.warm) * square / ERROR**2),
    } | timing.figures()
