"""Each sample against the posterior: what was expected of it, and what leaving it out would do."""

from functools import partial

import equinox as eqx
import jax
import numpy as np
import xarray as xr
from jaxtyping import Array
from scipy.special import bdtrc

from jaxrecon.analysis.devices import to_device
from jaxrecon.analysis.results import QUANTILES
from jaxrecon.analysis.runs import Run
from jaxrecon.analysis.sources.hypotheses import Posterior
from jaxrecon.analysis.sources.posterior_checks import unexplained_detections
from jaxrecon.analysis.sources.problem import Problem
from jaxrecon.analysis.sources.quantities import each_source
from jaxrecon.analysis.sources.solver import Model
from jaxrecon.io.errors import listing
from jaxrecon.sampling import weights
from jaxrecon.source.model import SourceModel
from jaxrecon.source.predictive import chance_below, predictive_quantiles
from jaxrecon.source.sensitivity import KM_PER_DEGREE
from jaxrecon.source.several import SeveralSources
from jaxrecon.source.transport_errors import ERROR_PARAMETERS

_MOST_VALUES = 2**23  # Draws times samples.
_OUTLYING = 0.025  # In either tail.
_MAX_PARETO_K, _LEAST_ESS = 0.7, 100

_predictive_quantiles = eqx.filter_jit(predictive_quantiles)


def check_samples(
    problem: Problem, posterior: Posterior, rng: np.random.Generator
) -> tuple[dict[str, xr.Dataset], list[str]]:
    """The groups `predicted` and `checks`, and any warnings."""
    samples, run = problem.samples, posterior.run
    count, detected = samples.sizes["sample"], samples["detected"].values
    size = int(
        np.clip(2 ** int(np.log2(_MOST_VALUES / problem.model.samples.value.size)), 512, 4096)
    )
    rows, weight = _broad_subset(run.weight, size, rng)
    errors, concentration, log_terms, below = _inspected(posterior, rows)

    even = rng.permutation(weights.resample(weight, 512, rng.random()))
    few = even[: size // 16]
    intervals = _predictive_quantiles(
        problem.model,
        {name: values[few] for name, values in errors.items()},
        concentration[:, few].T,
        to_device(QUANTILES),
    )
    concentration = concentration[:count, even].T
    predicted = {
        "concentration": (("level", "sample"), np.quantile(concentration, QUANTILES, axis=0)),
        "measurement": (("level", "sample"), np.asarray(intervals)[:, :count]),
    }

    left_out = _without_each(weight, log_terms[:count], problem.air)
    below = np.einsum("sd,sd->s", left_out, below[:count])
    tail = np.where(detected, np.minimum(below, 1 - below), below).clip(0, 1)
    ess, pareto_k = 1 / np.einsum("sd,sd->s", left_out, left_out), _tail_index(left_out, weight)
    checks = {
        "chance_below": below,
        "outlier": tail < _OUTLYING,
        **_influence(run, rows, weight, left_out, mapped=not problem.domain.is_one_site),
        "ess": ess,
        "pareto_k": pareto_k,
        "reliable": (pareto_k <= _MAX_PARETO_K) & (ess >= min(_LEAST_ESS, size / 16)),
    }
    groups = {
        "predicted": xr.Dataset(predicted, {"level": list(QUANTILES)}),
        "checks": xr.Dataset({name: ("sample", values) for name, values in checks.items()}),
    }
    warnings = unexplained_detections(problem, concentration)
    return groups, warnings + _warnings(samples, checks["outlier"], checks["reliable"])


def _broad_subset(
    weight: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their weights. Half are picked whatever they weigh, since a poor fit to one sample
    is just what matters without it."""
    chance = weight + (weight > 0) / (weight > 0).sum()
    rows = weights.resample(chance, size, rng.random())
    kept = weight[rows] / chance[rows]
    return rows, kept / kept.sum()


def _inspected(posterior: Posterior, rows: np.ndarray) -> tuple:
    """`_inspect` of each row under its own member's fields. The draws are on the last axis."""
    position = to_device(posterior.run.particles.position[rows])
    member_of = posterior.member_of[rows]
    first, *others = np.unique(member_of)
    found = jax.device_get(_inspect(posterior.models[first], position))
    for member in others:
        own, more = member_of == member, _inspect(posterior.models[member], position)
        found = jax.tree.map(partial(np.where, own), jax.device_get(more), found)
    return found


@eqx.filter_jit
def _inspect(model: Model, positions: Array) -> tuple:
    one: SourceModel = model.one if isinstance(model, SeveralSources) else model

    def inspect(position: Array) -> tuple:
        parameters, concentration = model.source(position)
        return (
            {name: parameters[name] for name in ERROR_PARAMETERS if name in parameters},
            concentration,
            one.log_terms(parameters, concentration),
            chance_below(one, parameters, concentration, one.samples.value),
        )

    return jax.vmap(inspect, out_axes=-1)(positions)


def _without_each(weight: np.ndarray, log_terms: np.ndarray, air: np.ndarray) -> np.ndarray:
    """Weights over (sample, draw). A sample is left out with the other nuclides in its air."""
    if air.max() + 1 < air.size:
        joint = np.zeros((air.max() + 1, weight.size), log_terms.dtype)
        np.add.at(joint, air, log_terms)
        log_terms = joint[air]
    left_out = np.log(weight).astype(log_terms.dtype) - log_terms
    left_out -= left_out.max(1, keepdims=True)
    np.exp(left_out.clip(min=-50, out=left_out), out=left_out)  # Denormal numbers are slow.
    return np.divide(left_out, left_out.sum(1, keepdims=True), out=left_out)


def _tail_index(left_out: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Hill's estimate of the Pareto index of each row's largest weights."""
    count = 3 * int(weight.size**0.5)
    top = np.log(np.partition(left_out, -count, axis=1)[:, -count:])
    return (top[:, 1:] - top[:, :1]).mean(1)


def _influence(
    run: Run, rows: np.ndarray, weight: np.ndarray, left_out: np.ndarray, *, mapped: bool
) -> dict[str, np.ndarray]:
    """How the posterior's mean and spread change. Of several sources, the largest change."""

    def change(values: np.ndarray) -> np.ndarray:
        return left_out @ (values - weight @ values).astype(left_out.dtype)

    influence = {"amount_factor": 10 ** change(run.parameters["log10_amount"][rows])}
    if not mapped:
        return influence
    shifts, spreads = [], []
    lons, lats = (np.radians(each_source(run, key)[rows].T, dtype=float) for key in ("lon", "lat"))
    for lon, lat in zip(lons, lats, strict=True):
        point = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], 1)
        point = np.degrees(point - weight @ point) * KM_PER_DEGREE
        square, shift = (point**2).sum(1), np.linalg.norm(change(point), axis=1)
        shifts.append(shift)
        spreads.append(np.sqrt((1 + (change(square) - shift**2) / (weight @ square)).clip(min=0)))
    shift, spread = np.stack([shifts, spreads]).max(1)
    return influence | {"shift_km": shift, "spread_factor": spread}


def _warnings(samples: xr.Dataset, outlier: np.ndarray, reliable: np.ndarray) -> list[str]:
    places, warnings = samples["place"].values, []
    # A detection can be out at either end, and a non-detection at one.
    chance = _OUTLYING * (1 + samples["detected"].values.mean())
    if outlier.any() and bdtrc(outlier.sum() - 1, outlier.size, chance) < 0.01:
        warnings.append(
            f"{outlier.sum()} of the {outlier.size} samples are outliers, more than chance allows: "
            f"{listing(places[outlier], 3)}. The errors are larger than assumed, or the release "
            "model does not fit."
        )
    if not reliable.all():
        warnings.append(
            f"Leaving out {listing(places[~reliable], 3)} would change the posterior too much for "
            "reweighting, so those leave-one-out figures are unreliable. Run the case without "
            "such a row to see what rests on it."
        )
    return warnings
