"""What is reported of a run: nuclides' ratios, and sources under labels of their own."""

from collections.abc import Collection
from dataclasses import replace
from itertools import combinations, permutations

import numpy as np

from jaxrecon.analysis.runs import Run
from jaxrecon.sampling import weights
from jaxrecon.source.model import SourceModel
from jaxrecon.source.transport_errors import ERROR_PARAMETERS

_TELLING = ("lon", "lat", "start_h", "stop_h")  # What sources are told apart by.
_NUM_ROUNDS = 8


def named_quantities(run: Run, model: SourceModel) -> Run:
    """With several sources, each one's parameters end in its number, and the amounts are totals."""
    parameters = run.parameters
    if not parameters:
        return run
    if parameters["log10_amount"].ndim == 1:
        return replace(run, parameters=_with_ratios(parameters, model))
    own = {name: values for name, values in parameters.items() if name not in ERROR_PARAMETERS}
    order = _labels(own, run.weight)
    own = {name: values[np.arange(len(order))[:, None], order] for name, values in own.items()}
    named = {}
    for source in range(count := order.shape[1]):
        suffix = f"_{source + 1}" * (count > 1)
        one = _with_ratios({name: values[:, source] for name, values in own.items()}, model)
        named |= {name + suffix: values for name, values in one.items()}
    for name, values in own.items():
        if name.startswith("log10_amount"):
            named[name] = np.log10((10 ** values.astype(float)).sum(1)).astype(values.dtype)
    shared = {name: values for name, values in parameters.items() if name in ERROR_PARAMETERS}
    return replace(run, parameters=named | shared)


def each_source(run: Run, name: str) -> np.ndarray:
    """A parameter over (particle, source)."""
    return np.stack([run.parameters[key] for key in names_by_source(run.parameters, name)], 1)


def names_by_source(known: Collection[str], name: str) -> list[str]:
    return [key for key in known if key[:-1] == f"{name}_" and key[-1].isdigit()] or [name]


def _with_ratios(parameters: dict[str, np.ndarray], model: SourceModel) -> dict[str, np.ndarray]:
    nuclides = model.nuclides.names if model.nuclides else ()
    ratios = {
        f"log10_ratio_{upper}_to_{lower}": parameters[f"log10_amount_{upper}"]
        - parameters[f"log10_amount_{lower}"]
        for lower, upper in combinations(nuclides, 2)
    }
    shared = {name: values for name, values in parameters.items() if name in ERROR_PARAMETERS}
    return {name: parameters[name] for name in parameters if name not in shared} | ratios | shared


def _labels(parameters: dict[str, np.ndarray], weight: np.ndarray) -> np.ndarray:
    """For each particle, the order of its sources that best matches one Gaussian for each label.

    The labels start from the heaviest particle, and end up from west to east, or else by start.
    """
    names = [name for name in _TELLING if name in parameters and np.ptp(parameters[name]) > 0]
    values = np.stack([parameters[name] for name in names or ["log10_amount"]]).astype(float)
    orders = np.array(list(permutations(range(values.shape[2]))))
    rows = weights.resample(weight, 4096, 0.5)
    mean = values[:, weight.argmax()]
    variance = np.broadcast_to(values[:, rows].var((1, 2))[:, None] + 1e-12, mean.shape)

    def best_orders(values: np.ndarray) -> np.ndarray:
        gaps = ((values[:, :, order] - mean[:, None]) ** 2 / variance[:, None] for order in orders)
        return orders[np.argmin([gap.sum((0, 2)) for gap in gaps], 0)]

    for _ in range(_NUM_ROUNDS):
        labelled = values[:, rows[:, None], best_orders(values[:, rows])]
        mean, variance = labelled.mean(1), labelled.var(1) + 1e-12
    return best_orders(values)[:, np.argsort(mean[0])]
