"""The part of a result that every annealing run has."""

import json
import math
from collections.abc import Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, version

import numpy as np
import xarray as xr

from jaxrecon.analysis.runs import Run
from jaxrecon.io.result_file import FORMAT_VERSION
from jaxrecon.sampling import weights

QUANTILES = (0.025, 0.5, 0.975)
_DRAW_SHAPE = (4, 1000)


def equal_weight_rows(run: Run, rng: np.random.Generator) -> np.ndarray:
    """Rows of the particles over (chain, draw), in random order."""
    rows = weights.resample(run.weight, math.prod(_DRAW_SHAPE), rng.random())
    # A Markov chain's draws stay in order, so that their R-hat and ESS can be checked.
    in_order = run.num_stages == 0 and run.weight.size == rows.size
    return (np.arange(rows.size) if in_order else rng.permutation(rows)).reshape(_DRAW_SHAPE)


def summary_of(run: Run) -> xr.Dataset:
    """Weighted means, sds and quantiles."""
    columns, weight = [values.astype(float) for values in run.scalars.values()], run.weight
    mean, sd = np.transpose([weights.mean_and_sd(values, weight) for values in columns])
    quantiles = [weights.quantiles(values, weight, np.array(QUANTILES)) for values in columns]
    return xr.Dataset(
        {
            "mean": ("parameter", mean),
            "sd": ("parameter", sd),
            "quantiles": (("parameter", "level"), quantiles),
        },
        {"parameter": list(run.scalars), "level": list(QUANTILES)},
    )


def result_groups(run: Run, rows: np.ndarray, attrs: Mapping[str, object]) -> dict[str, xr.Dataset]:
    """`rows` picks the equal-weight draws."""
    parameters = run.scalars
    log_weight, log_likelihood = (
        run.particles.log_weight.astype(float),
        run.particles.log_likelihood,
    )
    evidence = run.evidence
    warnings = list(run.warnings)
    if run.acceptance == 0:
        warnings.append(
            "No MT-DREAM(ZS) move was accepted, so the chains never left their first draws."
        )
    root = {
        "format_version": FORMAT_VERSION,
        "log_evidence": float(evidence.log_evidence),
        "log_evidence_error": float(evidence.error),
        "information_gain": float(weights.information_gain(log_weight, log_likelihood)),
        "ess": float(evidence.ess),
        "converged": int(run.converged),
        "warnings": json.dumps(warnings),
        "num_chains": log_weight.size,
        "num_stages": run.num_stages,
        "acceptance": run.acceptance,
        "versions": versions(),
    }
    posterior = xr.Dataset(
        {name: (("chain", "draw"), values[rows]) for name, values in parameters.items()},
        {"chain": np.arange(rows.shape[0]), "draw": np.arange(rows.shape[1])},
    )
    weighted = {
        **parameters,
        "log_weight": run.particles.log_weight,
        "log_likelihood": log_likelihood,
    }
    particles = xr.Dataset({name: ("particle", values) for name, values in weighted.items()})
    return {
        "/": xr.Dataset(attrs=root | dict(attrs)),
        "posterior": posterior,
        "particles": particles,
        "summary": summary_of(run),
    }


def as_json(value: object) -> str:
    """NetCDF attributes cannot nest."""
    return json.dumps(
        value, default=lambda item: item.item() if isinstance(item, np.number) else str(item)
    )


@cache
def versions() -> str:
    try:
        ours = version("jaxrecon")
    except PackageNotFoundError:  # Run from a checkout.
        ours = "not installed"
    others = {name: version(name) for name in ("jax", "numpy", "xarray")}
    return json.dumps({"jaxrecon": ours} | others)
