"""From bounds and users' distributions to the priors of the source model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxrecon.analysis.devices import to_device
from jaxrecon.analysis.settings import Bounds
from jaxrecon.analysis.sources.case import Case
from jaxrecon.analysis.sources.decay import for_each_nuclide
from jaxrecon.analysis.sources.domain import Domain
from jaxrecon.io.errors import InputError
from jaxrecon.source.priors import Fixed, Latitude, Marginal, Tabulated, Uniform, is_free

_NUM_KNOTS = 4097
_ANY_STRENGTH = (-25.0, 25.0)


def prior_bounds(
    case: Case, domain: Domain, needed_amounts: Mapping[str, np.ndarray]
) -> dict[str, Bounds]:
    """`needed_amounts` is, for each nuclide, the least that could explain each of its samples."""
    source = case.source
    bounds = {"lon": domain.lon, "lat": domain.lat} if domain.lon and domain.lat else {}
    if source.release == "instant":
        bounds["start_h"] = (0.0, domain.hours)
    elif source.release == "constant" or not domain.is_one_site:
        shortest, longest = source.bounds("duration_h") or (0.0, domain.hours)
        bounds |= {"start_h": (0.0, domain.hours - shortest), "duration_h": (shortest, longest)}

    strength = "rate" if source.release == "constant" else "amount"
    key = "amount" if source.rate is None else "rate"
    for nuclide, value in for_each_nuclide(case, key, list(needed_amounts)).items():
        name = f"{strength}_{nuclide}" if len(needed_amounts) > 1 else strength
        if value is not None:
            low, high = np.log10(np.broadcast_to(np.asarray(value, float), 2))
            if key != strength:  # From the lowest rate for a step, to the highest throughout.
                seconds = 3600 * np.array([min(domain.steps.step, domain.hours), domain.hours])
                low, high = np.log10(seconds) + np.array([low, high])
        elif {name, f"log10_{name}"} & set(case.priors):
            low, high = _ANY_STRENGTH
        else:
            # Far from a station, the sensitivity is many decades below its peak.
            typical = np.median(np.log10(needed_amounts[nuclide]))
            longest, shortest = np.log10([3600 * max(domain.hours, 1), 3600]) * (strength == "rate")
            low, high = np.floor(typical - 2 - longest), np.ceil(typical + 7 - shortest)
        bounds[f"log10_{name}"] = (float(low), float(high))
    return bounds


def make_priors(
    bounds: Mapping[str, Bounds], replaced: Mapping[str, Any], origin: str
) -> dict[str, Marginal]:
    priors = {name: _default(name, *ends) for name, ends in bounds.items()}
    free = [name for name, prior in priors.items() if is_free(prior)]
    for name, distribution in replaced.items():
        target = name if name in free else f"log10_{name}"
        if target not in free or (target != name and target in replaced):
            raise InputError(
                f"{origin}: no prior of {name!r} to replace. Name each of {', '.join(free)} at "
                "most once."
            )
        if getattr(distribution, "shape", lambda: None)() != ():
            raise InputError(
                f"{origin}: give the prior of {name} as a NumPyro distribution of one number."
            )
        priors[target] = _tabulate(distribution, bounds[target], name, origin)
    return priors


def _default(name: str, low: float, high: float) -> Marginal:
    if low == high:
        return Fixed(to_device(low))
    return (Latitude if name == "lat" else Uniform)(to_device(low), to_device(high))


def _tabulate(distribution: Any, bounds: Bounds, name: str, origin: str) -> Tabulated:
    """Integrate the density, since few NumPyro distributions have a quantile function."""

    in_log10 = name.startswith(("amount", "rate"))

    def log_density(knots: np.ndarray) -> np.ndarray:
        turns = (-360, 0, 360) if name == "lon" else (0,)
        return np.logaddexp.reduce([unwrapped(knots + turn) for turn in turns])

    def unwrapped(knots: np.ndarray) -> np.ndarray:
        values = 10**knots if in_log10 else knots
        inside = np.asarray(distribution.support(to_device(values)))
        safe = np.where(inside, values, distribution.support.feasible_like(to_device(values)))
        log = (
            np.asarray(distribution.log_prob(to_device(safe)), float)
            + in_log10 * np.log(10) * knots
        )
        return np.where(inside & np.isfinite(log), log, -np.inf)

    low, high = bounds
    for count in (
        2**20,
        _NUM_KNOTS,
        _NUM_KNOTS,
    ):  # Find the mass, however narrow, and close in on it.
        knots = np.linspace(low, high, count)
        log = log_density(knots)
        if log.max() + np.log(knots[1] - knots[0]) < -40:
            raise InputError(
                f"{origin}: the prior of {name} has no mass from {low:g} to {high:g}. Move it, or "
                "widen the bounds."
            )
        (kept,) = np.nonzero(log > log.max() - 25)
        low, high = knots[max(kept[0] - 1, 0)], knots[min(kept[-1] + 1, count - 1)]
    knots = np.linspace(low, high, _NUM_KNOTS)
    log = log_density(knots)
    density = np.exp(log - log.max())
    levels = np.concatenate([[0], (density[1:] + density[:-1]).cumsum()])
    return Tabulated(to_device(knots), to_device(levels / levels[-1]))
