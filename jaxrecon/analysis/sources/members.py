"""A case's sets of fields: paired with the samples, held to one grid and period, and packed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.analysis.devices import to_device
from jaxrecon.analysis.sources.case import Case
from jaxrecon.analysis.sources.decay import pending_half_lives, surviving_fractions
from jaxrecon.analysis.sources.domain import Domain, find_domain
from jaxrecon.analysis.sources.packing import Packed, pack, padded, padded_samples
from jaxrecon.analysis.sources.pairing import completed, pair
from jaxrecon.io.axes import HOUR, spacing
from jaxrecon.io.errors import InputError
from jaxrecon.io.fields import Fields
from jaxrecon.io.samples import refuse_samples
from jaxrecon.source.nuclides import SharedFields
from jaxrecon.source.sensitivity import LookUp

MAX_MEMBERS = 200


class Member(NamedTuple):
    field: np.ndarray  # Each sample's.
    labels: xr.Dataset  # Of the samples' fields, in the samples' order.
    domain: Domain
    half_lives: np.ndarray | None  # Of each sample, if decay is still to be applied.
    sensitivity: LookUp
    peak: np.ndarray  # Each sample's largest sensitivity in the domain.


def load_members(
    case: Case, samples: xr.Dataset, *, lasting: bool
) -> tuple[xr.Dataset, dict[str, Member]]:
    """The samples, with what the fields add to them, and the members by name.

    Without an ensemble, the only name is "".
    """
    fields = named_fields(case)
    labels = {name: one.labels for name, one in fields.items()}
    for name, own in labels.items():
        if name and own.attrs["origin"] == "the fields":
            own.attrs["origin"] = f"the fields of {name}"
    _check_grids(labels, case.origin)
    samples = completed(samples, next(iter(labels.values())))
    indices = {name: pair(samples, own) for name, own in labels.items()}
    labels = {name: own.isel(sample=indices[name]) for name, own in labels.items()}
    domains = _common_domains(case, samples, list(labels.values()))
    # Everything that can be refused from the labels is, before any value is read.
    half_lives = [pending_half_lives(case, samples, own) for own in labels.values()]
    members = {}
    for name, domain, pending in zip(fields, domains, half_lives, strict=True):
        index = indices[name]
        domain = domain.through_the_end(labels[name]) if case.release else domain
        surviving = None if pending is None else surviving_fractions(pending, samples, domain)
        if (shared := pd.Index(index).duplicated()).any():
            refuse_samples(
                samples,
                shared & (surviving is None),
                f"its field in {labels[name].attrs['origin']} includes decay, so it cannot serve "
                "another nuclide too. Give fields without decay, or one for each nuclide.",
            )
            assert surviving is not None
            sensitivity, peak = _shared(fields[name], index, domain, surviving, case, samples)
        else:
            sensitivity, peak = _packed(fields[name], index, domain, surviving, lasting)
        members[name] = Member(index, labels[name], domain, pending, sensitivity, peak)
    return samples, members


def named_fields(case: Case, wrap: Callable[[xr.DataArray], Fields] = Fields) -> dict[str, Fields]:
    given = case.fields
    if isinstance(given, Sequence):
        given = {f"member {number}": one for number, one in enumerate(given, 1)}
    if not isinstance(given, Mapping):
        given = {"": given}
    if not 0 < len(given) <= MAX_MEMBERS:
        raise InputError(f"{case.origin}: {len(given)} sets of fields. Give 1 to {MAX_MEMBERS}.")
    return {str(name): one if isinstance(one, Fields) else wrap(one) for name, one in given.items()}


def _check_grids(labels: Mapping[str, xr.Dataset], origin: str) -> None:
    """The members may span different periods, so long as their steps line up."""
    (first_name, first), *others = labels.items()
    for name, own in others:
        step, shift = spacing(first["time"].values), own["time"].values[0] - first["time"].values[0]
        same = {
            "lon": _same_cells(first, own, "lon"),
            "lat": _same_cells(first, own, "lat"),
            "time": abs(spacing(own["time"].values) / step - 1) < 1e-3
            and abs(shift / step - round(shift / step)) < 0.02,
        }
        if differing := [axis for axis, agrees in same.items() if not agrees]:
            raise InputError(
                f"{origin}: the member {name} ({own.attrs['origin']}) is not on the grid of "
                f"{first_name}: its {differing[0]} has {_in_words(own, differing[0])}, against "
                f"{_in_words(first, differing[0])}. Put all members on one grid."
            )


def _same_cells(first: xr.Dataset, other: xr.Dataset, axis: str) -> bool:
    if first.sizes.get(axis) != other.sizes.get(axis) or axis not in first.sizes:
        return first.sizes.get(axis) == other.sizes.get(axis)
    gap = (other[axis].values - first[axis].values + 180) % 360 - 180
    return bool((abs(gap) < 0.02 * spacing(first[axis].values)).all())


def _in_words(labels: xr.Dataset, axis: str) -> str:
    if axis not in labels.sizes:
        return "no cells"
    values = labels[axis].values
    if axis == "time":
        return f"steps of {spacing(values) / HOUR:g} h from {values[0].astype('M8[m]')}"
    return f"{values.size} cells from {values[0]:g} to {values[-1]:g}"


def _common_domains(case: Case, samples: xr.Dataset, labels: list[xr.Dataset]) -> list[Domain]:
    """Evidences compare only under one prior, so bounds left out are those that suit them all."""
    domains = [find_domain(case.source, samples, own, case.origin) for own in labels]
    if len({(one.start, one.hours, one.lon) for one in domains}) == 1:
        return domains
    start = max(pd.Timestamp(one.start) for one in domains)
    stop = min(pd.Timestamp(one.start) + pd.Timedelta(hours=one.hours) for one in domains)
    if stop <= start and case.source.time is None:
        raise InputError(f"{case.origin}: the members' fields share no period. Check their times.")
    source = replace(case.source, time=case.source.time or (start, stop), lon=domains[0].lon)
    return [find_domain(source, samples, own, case.origin) for own in labels]


def _packed(
    fields: Fields, index: np.ndarray, domain: Domain, surviving: np.ndarray | None, summed: bool
) -> Packed:
    key = (index.tobytes(), domain, summed, None if surviving is None else surviving.tobytes())
    return fields.packed(key, lambda: pack(fields, index, domain, surviving, summed=summed))


def _shared(
    fields: Fields,
    index: np.ndarray,
    domain: Domain,
    surviving: np.ndarray,
    case: Case,
    samples: xr.Dataset,
) -> tuple[SharedFields, np.ndarray]:
    distinct, field = np.unique(index, return_inverse=True)
    stored, peak = _packed(fields, distinct, domain, None, False)
    names, nuclide = np.unique(samples["nuclide"].values, return_inverse=True)
    shape = (padded(domain.steps.count, 4, 8), names.size, padded_samples(distinct.size))
    table = np.zeros(shape, np.float32)
    table[: domain.steps.count, nuclide, field] = surviving.T
    entry = np.pad(nuclide * shape[2] + field, (0, padded_samples(index.size) - index.size))
    longest = (case.source.bounds("duration_h") or (0, math.inf))[1]
    most_steps = min(
        padded(math.ceil(min(longest / domain.steps.step, shape[0])) + 1, 4, 2), shape[0]
    )
    shared = SharedFields(stored, to_device(table), to_device(entry, int), most_steps)
    return shared, peak[field] * surviving.mean(1)
