"""Radioactive decay in transit, applied exactly once."""

import re

import numpy as np
import xarray as xr

from jaxrecon.analysis.domain import HOUR, Domain
from jaxrecon.io.errors import InputError
from jaxrecon.io.samples import refuse_samples

_HOUR, _DAY, _YEAR = 3600, 86_400, 31_556_926
# Seconds, from ICRP Publication 107.
HALF_LIVES = {
    "Be-7": 53.22 * _DAY,
    "Ar-37": 35.04 * _DAY,
    "Co-60": 5.2713 * _YEAR,
    "Se-75": 119.779 * _DAY,
    "Kr-85": 10.756 * _YEAR,
    "Sr-90": 28.79 * _YEAR,
    "Zr-95": 64.032 * _DAY,
    "Mo-99": 65.94 * _HOUR,
    "Ru-103": 39.26 * _DAY,
    "Ru-106": 373.59 * _DAY,
    "I-131": 8.0207 * _DAY,
    "I-133": 20.8 * _HOUR,
    "Te-132": 3.204 * _DAY,
    "Xe-131m": 11.84 * _DAY,
    "Xe-133": 5.243 * _DAY,
    "Xe-133m": 2.19 * _DAY,
    "Xe-135": 9.14 * _HOUR,
    "Cs-134": 2.0648 * _YEAR,
    "Cs-137": 30.1671 * _YEAR,
    "Ba-140": 12.752 * _DAY,
    "La-140": 1.6781 * _DAY,
    "Ce-141": 32.508 * _DAY,
}


def pending_half_life(
    half_life: float | None, samples: xr.Dataset, labels: xr.Dataset, origin: str
) -> float | None:
    """The half-life of the decay that is still to be applied, in seconds; None if there is none."""
    nuclides = np.array([_nuclide(name) for name in samples["nuclide"].values])
    named = nuclides != ""
    nuclide = str(nuclides[named.argmax()])
    refuse_samples(
        samples,
        named & (nuclides != nuclide),
        f"its nuclide is not {nuclide}, as above. Give one nuclide a table.",
    )
    if half_life is None and not named.any():
        return None
    if "decay_applied" not in labels.attrs:
        raise InputError(
            f"{labels.attrs['origin']}: the source decays, and the fields do not say whether they "
            "include "
            f'that. In {origin}, write srs = {{ path = "...", decay_applied = false }}, or true; '
            "or set "
            "the fields' attribute decay_applied to 0 or 1."
        )
    if labels.attrs["decay_applied"]:
        return None
    if half_life is None and nuclide not in HALF_LIVES:
        refuse_samples(
            samples,
            named,
            f"the half-life of {nuclide} is unknown. Give source.half_life, in seconds.",
        )
    refuse_samples(
        samples,
        np.isnat(samples["start"].values) | np.isnat(samples["stop"].values),
        "decay counts from the middle of the collection. Give the sample a start and a stop.",
    )
    return half_life or HALF_LIVES[nuclide]


def surviving_fractions(half_life: float, samples: xr.Dataset, domain: Domain) -> np.ndarray:
    """From the middle of each step to the middle of each collection, over (sample, step)."""
    start, stop = ((samples[name].values - domain.start) / HOUR for name in ("start", "stop"))
    age = (start + stop)[:, None] / 2 - (domain.steps.coordinates + domain.steps.step / 2)
    return 0.5 ** (age.clip(min=0) * _HOUR / half_life)


def _nuclide(text: str) -> str:
    """Xe-131m, from xe131M or 131mXe."""
    plain = re.sub(r"[\s_-]", "", text).lower()
    forms = r"(?P<element>[a-z]+)(?P<mass>\d+m?)", r"(?P<mass>\d+m??)(?P<element>[a-z]{1,2})"
    match = re.fullmatch(forms[0], plain) or re.fullmatch(forms[1], plain)
    return f"{match['element'].title()}-{match['mass']}" if match else str(text)
