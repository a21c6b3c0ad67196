"""The samples' nuclides, and their decay in transit, applied exactly once."""

from typing import Any

import numpy as np
import xarray as xr

from jaxrecon.activity import table
from jaxrecon.analysis.sources.case import Case
from jaxrecon.analysis.sources.domain import Domain
from jaxrecon.io.axes import HOUR
from jaxrecon.io.errors import InputError, listing
from jaxrecon.io.samples import nuclide_name, refuse_samples

_HOUR, _DAY = 3600, 86_400
_BRIEF, _TRAVEL = 5 * _DAY, 14 * _DAY


def half_life_of(name: str) -> float:
    """In seconds, or NaN if the table does not have it."""
    return table.nuclides()[name].half_life if name in table.nuclides() else np.nan


def nuclides_of(samples: xr.Dataset) -> list[str]:
    """The most often detected comes first. A table that names none has the one nuclide ""."""
    names, nuclide = np.unique(samples["nuclide"].values, return_inverse=True)
    detections = np.bincount(nuclide, samples["detected"].values)
    return [str(name) for name in names[np.argsort(-detections, kind="stable")]]


def for_each_nuclide(case: Case, key: str, nuclides: list[str]) -> dict[str, Any]:
    """A key of `source` that may be one value or a table by nuclide. None where it is not given."""
    value = getattr(case.source, key)
    if not isinstance(value, dict):
        return dict.fromkeys(nuclides, value)
    given = {nuclide_name(name): own for name, own in value.items()}
    if unknown := [name for name in value if nuclide_name(name) not in nuclides]:
        raise InputError(
            f"{case.origin}: source.{key} names {unknown[0]}, which no sample is of (they are of "
            f"{listing(filter(None, nuclides)) or 'no named nuclide'}). Correct or remove it."
        )
    return dict.fromkeys(nuclides) | given


def pending_half_lives(case: Case, samples: xr.Dataset, labels: xr.Dataset) -> np.ndarray | None:
    """Each sample's, in seconds, for the decay that is still to be applied, if there is any."""
    nuclides = nuclides_of(samples)
    if case.source.half_life is None and nuclides == [""]:
        return None
    if len(nuclides) > 1 and not isinstance(case.source.half_life, dict | None):
        raise InputError(
            f"{case.origin}: source.half_life is one number, but the samples are of "
            f'{listing(nuclides)}. Remove it, or write half_life = {{ "{nuclides[0]}" = ... }}.'
        )
    given = for_each_nuclide(case, "half_life", nuclides)
    if "decay_applied" not in labels.attrs:
        raise InputError(
            f"{labels.attrs['origin']}: the source decays, and the fields do not say whether they "
            f'include that. In {case.origin}, write srs = {{ path = "...", decay_applied = false '
            "}, or true; or set the fields' attribute decay_applied to 0 or 1."
        )
    names = samples["nuclide"].values
    half_lives = np.array([given[name] or half_life_of(name) for name in names])
    if labels.attrs["decay_applied"]:
        _check_applied(samples, labels, half_lives)
        return None
    unknown = names[np.isnan(half_lives).argmax()]
    refuse_samples(
        samples,
        np.isnan(half_lives) & (names == unknown),
        f"the half-life of {unknown} is unknown. Correct the name, or give source.half_life in "
        f'seconds, as {{ "{unknown}" = ... }}.',
    )
    refuse_samples(
        samples,
        np.isnat(samples["start"].values) | np.isnat(samples["stop"].values),
        "decay counts from the middle of the collection. Give the sample a start and a stop.",
    )
    if "start_from_field" in samples:  # HYSPLIT's con2srs may write 24 h, whatever the collection.
        refuse_samples(
            samples,
            samples["start_from_field"].values
            & (half_lives < _BRIEF)
            & (labels.attrs.get("format") == "SRM"),
            "this nuclide decays too fast to trust the start in an SRM header. Give the sample a "
            "start.",
        )
    return half_lives


def _check_applied(samples: xr.Dataset, labels: xr.Dataset, half_lives: np.ndarray) -> None:
    if applied := float(labels.attrs.get("half_life", 0)):
        refuse_samples(
            samples,
            # Half-lives that are both far longer than any travel are as good as equal.
            abs(1 / half_lives - 1 / applied) > 0.03 / np.minimum(half_lives, _TRAVEL),
            f"its nuclide does not have the half-life of {applied / _HOUR:.4g} h with which the "
            f"fields in {labels.attrs['origin']} decay. Give fields of this nuclide, or of a "
            "tracer that does not decay.",
        )


def surviving_fractions(half_lives: np.ndarray, samples: xr.Dataset, domain: Domain) -> np.ndarray:
    """From the middle of each step to the middle of each collection, over (sample, step)."""
    start, stop = ((samples[name].values - domain.start) / HOUR for name in ("start", "stop"))
    age = (start + stop)[:, None] / 2 - (domain.steps.coordinates + domain.steps.step / 2)
    return 0.5 ** (age.clip(min=0) * _HOUR / half_lives[:, None])
