"""Where, when and how much was released."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

import equinox as eqx
import jax
import jax.random as jr
import numpy as np
import xarray as xr
from jaxtyping import Array

from jaxrecon.analysis.auto import BATCH, piece_size, run_auto
from jaxrecon.analysis.case import Case
from jaxrecon.analysis.devices import Spread, on_cpu
from jaxrecon.analysis.maps import location_map
from jaxrecon.analysis.methods import check_method, silent
from jaxrecon.analysis.packing import to_device
from jaxrecon.analysis.problem import Problem, prepare
from jaxrecon.analysis.published import run_published
from jaxrecon.analysis.results import QUANTILES, as_json, equal_weight_rows, result_groups
from jaxrecon.analysis.runs import Runner
from jaxrecon.analysis.seeds import as_key
from jaxrecon.analysis.source_checks import pressed_bounds, unexplained_detections
from jaxrecon.sampling import Path, weights
from jaxrecon.source.model import SourceModel
from jaxrecon.source.releases import Parameters
from jaxrecon.source.scan import scan_reference

_ORDER = (
    "lon",
    "lat",
    "start_h",
    "stop_h",
    "duration_h",
    "log10_rate",
    "log10_amount",
    "error_scale",
    "model_bias",
)
_NUM_PREDICTIONS = 512

_scan_reference = eqx.filter_jit(scan_reference)


def locate(
    case: Case, *, method: str = "auto", seed: int = 0, progress: Callable[[str], object] = silent
) -> xr.DataTree:
    """The posterior of a case's source, and its evidence.

    Parameters
    ----------
    method
        "auto", or "published" for the paper's annealing from the prior.
    progress
        Called with a few words at each step.

    Returns
    -------
    The groups `posterior` (equal-weight draws), `particles` (weighted), `summary`, `observed_data`,
    `predicted` and, if the site is unknown, `maps`. See the attributes `converged` and `warnings`.
    """
    check_method(method)
    progress("Reading the fields")
    problem = prepare(case)
    model = problem.model if method == "auto" else replace(problem.model, centred=False)
    path = model.path(on_cpu=on_cpu())
    runner = Runner(seed, path, _parameters, progress)
    if method == "auto":
        run = run_auto(runner, case.sampler, (_scan_reference(model), _scan_size(problem)))
    else:
        run = run_published(runner, case.sampler)

    progress("Summing up")
    position, parameters = run.particles.position, run.parameters
    rows = equal_weight_rows(run, runner.rng)
    concentration = np.asarray(
        _concentrations(model, to_device(position[rows.ravel()[:_NUM_PREDICTIONS]]))
    )
    concentration = concentration[:, : problem.samples.sizes["sample"]]
    draws = {name: values[rows] for name, values in parameters.items()}
    run.warnings += (
        unexplained_detections(problem, concentration)
        + problem.warnings
        + pressed_bounds(problem, draws)
    )

    groups = result_groups(run, rows, _attributes(case, problem) | {"method": method, "seed": seed})
    groups["observed_data"] = problem.samples.drop_vars("place")
    groups["predicted"] = xr.Dataset(
        {"concentration": (("level", "sample"), np.quantile(concentration, QUANTILES, axis=0))},
        {"level": list(QUANTILES)},
    )
    if {"lon", "lat"} & set(model.free_names):
        weight = weights.normalise(run.particles.log_weight.astype(float))
        groups["maps"] = location_map(parameters["lon"], parameters["lat"], weight, problem.domain)
    return xr.DataTree.from_dict(groups)


def _parameters(
    path: Path, streams: Iterator[np.ndarray], position: np.ndarray
) -> dict[str, np.ndarray]:
    size = min(len(position), piece_size())
    padded = np.resize(position, (-(-len(position) // size), size, position.shape[1]))
    items = list(zip(padded, streams, strict=False))
    batches = _draw_parameters(items, path.log_likelihood, path.batch_size)
    names = [name for name in _ORDER if name in batches[0]]
    return {
        name: np.concatenate([batch[name] for batch in batches])[: len(position)] for name in names
    }


def _scan_size(problem: Problem) -> int:
    """Several times in every cell, up to a limit. Later rounds close in from wherever they hit."""
    columns, rows = problem.domain.columns, problem.domain.rows
    num_cells = columns.count * rows.count if columns and rows else 1
    return int(np.clip(num_cells * min(problem.domain.steps.count, 12), BATCH, 32 * BATCH))


def _attributes(case: Case, problem: Problem) -> dict[str, object]:
    settings = {name: asdict(getattr(case, name)) for name in ("source", "likelihood", "sampler")}
    settings |= {
        "fields": problem.assumptions,
        "priors": {name: type(prior).__name__ for name, prior in case.priors.items()},
    }
    table_hash = (
        {"samples": problem.samples.attrs["sha256"]} if "sha256" in problem.samples.attrs else {}
    )
    return {
        "kind": "source",
        "note": case.note,
        "time_origin": f"{problem.domain.start.astype('M8[s]')}Z",
        "amount_unit": problem.unit.amount,
        "concentration_unit": problem.unit.name,
        "prior_bounds": as_json(problem.bounds),
        "settings": as_json(settings),
        "input_hashes": as_json({**case.inputs, **table_hash}),
    }


@Spread
def _draw_parameters(item: tuple[Array, Array], model: SourceModel, batch_size: int) -> Parameters:
    positions, bits = item
    both = (jr.split(as_key(bits), len(positions)), positions)
    return jax.lax.map(lambda pair: model.draw_parameters(*pair), both, batch_size=batch_size)


@eqx.filter_jit
def _concentrations(model: SourceModel, positions: Array) -> Array:
    return jax.vmap(model.source)(positions)[1]
