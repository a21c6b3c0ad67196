"""The methods that analysts know, on a case's most probable fields, and its MAP source."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array

from jaxrecon.analysis.devices import compiled, to_device
from jaxrecon.analysis.runs import Run, Weighted
from jaxrecon.analysis.settings import Classical
from jaxrecon.analysis.sources.domain import Domain
from jaxrecon.analysis.sources.hypotheses import Posterior
from jaxrecon.analysis.sources.maps import cell_centres
from jaxrecon.analysis.sources.packing import padded
from jaxrecon.analysis.sources.problem import Problem
from jaxrecon.analysis.sources.quantities import named_quantities
from jaxrecon.analysis.sources.solver import Model, in_order
from jaxrecon.analysis.spread import Spread
from jaxrecon.sampling import weights
from jaxrecon.sampling.gradients import ascend
from jaxrecon.source.classical import Regard, least_cost, regard
from jaxrecon.source.model import SourceModel
from jaxrecon.source.sensitivity import LookUp

_PIECE_VALUES = 2**21  # Cells x steps x samples in one call.
_COST_VALUES = 2**25  # The same, in the cost function's matrix.
_NUM_STARTS = 32

_solve_cost = compiled(least_cost)


def classical_methods(problem: Problem, posterior: Posterior, settings: Classical) -> xr.Dataset:
    """With several nuclides, the first three methods take the one that is most often detected."""
    member = posterior.best_member
    name, model = list(problem.members.items())[member]
    domain, samples = problem.domain, jax.device_get(model.samples)
    used = samples.present & (np.asarray(model.nuclides.measures[0]) if model.nuclides else True)
    # In Bq/m3 or kg/m3, like the fields times an amount.
    net = np.where(used & samples.detected, samples.value - samples.background, 0).clip(min=0)
    measured, threshold = net / problem.unit.factor, samples.threshold / problem.unit.factor
    amount = settings.amount or _largest_amount(problem, model)
    least_seen = np.where(used & samples.detected, np.maximum(threshold / amount, 1e-37), np.inf)

    coords = cell_centres(domain) if not domain.is_one_site else {}
    shape = tuple(values.size for _, values, _ in coords.values())
    sites, edges = _sites(domain, coords), domain.edges()
    hours = (edges[1:] + edges[:-1]) / 2
    size = min(len(sites), max(_PIECE_VALUES // (hours.size * used.size), 1))
    pieces = list(np.resize(sites, (-(-len(sites) // size), size, 2)))
    arrays = to_device(hours), to_device(measured / (measured.max() or 1)), to_device(used, bool)
    found = _regard(pieces, model.sensitivity, *arrays, to_device(least_seen))
    seen = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(sites)], *found)

    # A cell that reaches no detection gets nothing. If the rest are too many, so do the weakest.
    cells = np.argsort(-seen.pull)[: max(_COST_VALUES // (hours.size * used.size), 1)]
    fields = np.asarray(_many_fields(to_device(sites[cells]), model.sensitivity, arrays[0]))
    fitted, reached = _least_cost(fields[..., used], measured[used], settings.regularisation)
    released = np.zeros(len(sites))
    released[cells] = fitted.sum(1)
    maps = {
        "field_of_regard": seen.num_detections,
        "correlation": seen.correlation.max(1),
        "correlation_h": hours[seen.correlation.argmax(1)],
        "cost_amount": released,
    }
    best = _map_source(posterior, member, problem.model)
    return xr.Dataset(
        {
            **{key: (tuple(coords), values.reshape(shape)) for key, values in maps.items()},
            "correlation_by_step": ("hour", seen.correlation.max(0)),
            "cost_amount_by_step": ("hour", fitted.sum(0)),
            "map_source": ("parameter", [float(values[0]) for values in best.scalars.values()]),
        },
        coords | {"hour": hours, "parameter": list(best.scalars)},
        {
            "description": "Deterministic methods. None of these is a probability.",
            "member": name,
            "nuclide": model.nuclides.names[0] if model.nuclides else "",
            "regard_amount": amount,
            "cost_converged": int(reached),
            "cost_cells_left_out": max(int((seen.pull > 0).sum()) - cells.size, 0),
            "map_log_likelihood": float(best.particles.log_likelihood[0]),
        },
    )


def _largest_amount(problem: Problem, model: SourceModel) -> float:
    largest = 10 ** float(model.priors[model.strengths[0]].quantile(to_device(1)))
    if model.release.strength == "log10_rate":
        return largest * 3600 * min(problem.bounds["duration_h"][1], problem.domain.hours)
    return largest


def _sites(domain: Domain, coords: dict) -> np.ndarray:
    """Longitudes and latitudes over (cell, 2)."""
    if not coords:
        return np.array([domain.site], np.float32)
    return np.stack(np.meshgrid(coords["lon"][1], coords["lat"][1]), -1).reshape(-1, 2).astype("f4")


def _fields(sites: Array, sensitivity: LookUp, hours: Array) -> Array:
    """Over (cell, step, sample)."""
    series = jax.vmap(sensitivity.at, (None, 0))
    return jax.vmap(lambda site: series((site[0], site[1]), hours))(sites.astype(hours.dtype))


@Spread
def _regard(sites: Array, sensitivity: LookUp, hours: Array, *samples: Array) -> Regard:
    return jax.vmap(lambda fields: regard(fields, *samples))(_fields(sites, sensitivity, hours))


@compiled
def _many_fields(sites: Array, sensitivity: LookUp, hours: Array) -> Array:
    return jax.lax.map(
        lambda site: _fields(site[None], sensitivity, hours)[0], sites, batch_size=64
    )


def _least_cost(
    fields: np.ndarray, measured: np.ndarray, regularisation: float
) -> tuple[np.ndarray, bool]:
    """The release over (cell, step). Only those that reach a detection can be above zero."""
    released = np.zeros(fields.shape[:2])
    useful = (fields[..., measured > 0] > 0).any(2)
    count = int(useful.sum())
    matrix = np.zeros((padded(count, 2, 64), measured.size))
    matrix[:count] = fields[useful]
    with jax.enable_x64():
        fitted, reached = _solve_cost(matrix, measured.astype(float), np.float64(regularisation))
    released[useful] = np.asarray(fitted)[:count]
    return released, bool(reached)


def _map_source(posterior: Posterior, member: int, one: SourceModel) -> Run:
    """Climb from the particles that fit best, and from typical ones. The peak is a run of one."""
    run = posterior.members[member]
    position, weight = run.particles.position, run.weight
    typical = position[weights.resample(weight, 1024, 0.5)]
    best = position[np.argsort(-run.particles.log_likelihood)[: _NUM_STARTS // 2]]
    starts = np.concatenate([best, typical[:: 2 * len(typical) // _NUM_STARTS]])
    peak, log_likelihood, parameters = jax.device_get(
        _highest(posterior.models[member], starts, typical.std(0))
    )
    particles = Weighted(peak[None], np.zeros(1), log_likelihood[None])
    parameters = {name: values[None] for name, values in in_order(parameters).items()}
    return named_quantities(replace(run, particles=particles, parameters=parameters), one)


@compiled
def _highest(model: Model, starts: Array, scale: Array) -> tuple:
    def log_posterior(position: Array) -> Array:
        return model(position) + model.log_prior_density(position)

    peaks, heights = jax.vmap(lambda start: ascend(log_posterior, start, scale))(starts)
    peak = peaks[jnp.argmax(heights)]
    return peak, model(peak), model.source(peak)[0]
