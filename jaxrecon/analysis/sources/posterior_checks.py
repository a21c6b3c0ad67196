"""Signs that a posterior, though well sampled, should not be taken at face value."""

import numpy as np

from jaxrecon.analysis.runs import Run
from jaxrecon.analysis.sources.problem import Problem
from jaxrecon.analysis.sources.quantities import names_by_source
from jaxrecon.sampling import weights

_KEYS = {"start": "time", "stop": "time", "duration": "duration_h"}


def pressed_bounds(problem: Problem, run: Run) -> list[str]:
    """Within 0.2 sd of a bound lie 6 % of a flat posterior, and 10 % of one that peaks there."""
    rows = weights.resample(run.weight, 4000, 0.5)
    draws = {name: values[rows] for name, values in run.scalars.items()}
    bounds, hours = dict(problem.bounds), problem.domain.hours
    if "duration_h" in bounds:
        shortest, longest = bounds["duration_h"]
        bounds["duration_h"] = (shortest or -np.inf, longest if longest < hours else np.inf)
        bounds["stop_h"] = (-np.inf, hours)
    if "lon" in bounds and bounds["lon"][1] - bounds["lon"][0] > 359:
        del bounds["lon"]
    warnings = []
    for bounded, ends in bounds.items():
        key = bounded.removeprefix("log10_").split("_")[0]
        warnings += [
            f"The posterior of {name} piles up at the prior's {side} bound. Widen "
            f"source.{_KEYS.get(key, key)}, unless that bound is certain."
            for name in names_by_source(draws, bounded)
            for side, end in zip(("lower", "upper"), ends, strict=True)
            if ends[0] < ends[1]
            and (abs(draws[name] - end) < 0.2 * draws[name].std()).mean() > 0.085
        ]
    return warnings


def unexplained_detections(problem: Problem, concentration: np.ndarray) -> list[str]:
    """`concentration` is the source's, over (draw, sample)."""
    detected = problem.samples["detected"].values
    explained = concentration[:, detected] > problem.samples["value"].values[detected] / 5
    if (chance := 1 - explained.any(1).mean()) < 0.1:
        return []
    return [
        f"With probability {chance:.0%} the source explains no detection: it gives less than a "
        "fifth of each. That share of the posterior only shows where a release would have gone "
        "unseen. The detections are few or weak, or the prior or the fields miss their source."
    ]
