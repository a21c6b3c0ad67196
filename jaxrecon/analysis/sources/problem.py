"""From a labelled case to the arrays of the source model. Every check on a case happens by here."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.analysis.devices import to_device
from jaxrecon.analysis.settings import Bounds
from jaxrecon.analysis.sources.case import Case
from jaxrecon.analysis.sources.decay import nuclides_of
from jaxrecon.analysis.sources.domain import Domain, check_times
from jaxrecon.analysis.sources.members import Member, load_members
from jaxrecon.analysis.sources.pairing import mismatches
from jaxrecon.analysis.sources.priors import make_priors, prior_bounds
from jaxrecon.analysis.sources.release_models import release_model
from jaxrecon.analysis.sources.sample_arrays import nuclide_arrays, same_air, sample_arrays
from jaxrecon.analysis.sources.terms import check_terms, other_terms
from jaxrecon.io.axes import HOUR
from jaxrecon.io.errors import listing, require
from jaxrecon.io.field_labels import assumptions_in
from jaxrecon.io.samples import refuse_samples, samples_from_frame
from jaxrecon.io.units import Unit, concentration_unit
from jaxrecon.source.misplacement import Misplacement
from jaxrecon.source.model import SourceModel
from jaxrecon.source.profiles import ProfileRelease
from jaxrecon.source.published_errors import PublishedErrors
from jaxrecon.source.transport_errors import TransportErrors


@dataclass(frozen=True)
class Problem:
    members: dict[str, SourceModel]  # They differ only in their fields. The name "" is no ensemble.
    samples: xr.Dataset
    air: np.ndarray  # Each sample's collection, which its other nuclides share.
    unit: Unit
    domain: Domain
    bounds: dict[str, Bounds]
    assumptions: dict[str, Any]  # About the fields, for the record.
    warnings: list[str]

    @property
    def model(self) -> SourceModel:
        return next(iter(self.members.values()))


def source_model(case: Case) -> SourceModel:
    """A case's prior and likelihood, as a pytree of pure JAX. Its samples are padded."""
    problem = prepare(case)
    require(
        len(problem.members) == max(case.source.counts) == 1,
        f"{case.origin}: a model has one source and one set of fields. Make a case for each.",
    )
    return replace(problem.model, centred=False)


def prepare(case: Case) -> Problem:
    """Check a case and turn it into arrays."""
    _check_combination(case)
    samples = (
        samples_from_frame(case.samples) if isinstance(case.samples, pd.DataFrame) else case.samples
    )
    unit = concentration_unit(samples.attrs["unit"])
    assert unit is not None
    lasting = case.release.lasting if case.release else case.source.release != "instant"
    samples, members = load_members(case, samples, lasting=lasting)
    first = next(iter(members.values()))
    domain, air = first.domain, same_air(samples, first.field)
    peak = np.max([member.peak for member in members.values()], 0)
    warnings = json.loads(samples.attrs.get("warnings", "[]"))
    warnings += _check_reach(case, samples, list(members.values()), peak)

    bounds = prior_bounds(case, domain, _needed_amounts(samples, unit.factor * peak))
    priors = make_priors(bounds, case.priors, case.origin)
    terms = other_terms(case, domain, bounds.get("start_h", (0, domain.hours))[1])
    releases = {name: release_model(case, domain, one.sensitivity) for name, one in members.items()}
    release = next(iter(releases.values()))
    model_error = case.likelihood.model_error
    default = model_error is None
    model = SourceModel(
        priors | release.priors() | (TransportErrors.priors() if default else {}),
        release,
        first.sensitivity,
        sample_arrays(samples, model_error, air),
        TransportErrors() if default else PublishedErrors(to_device(model_error)),
        to_device(unit.factor),
        None if case.likelihood.p_h1 == 1 else to_device(case.likelihood.p_h1),
        _misplacement(samples, domain, list(members.values()))
        if default and "start_h" in priors
        else None,
        nuclide_arrays(samples),
        terms,
        # Its wrap is a cliff, which NUTS cannot cross where the amount presses on a bound.
        centred=not isinstance(release, ProfileRelease),
    )
    if terms:
        model = with_sampled_shift(model, domain, bounds)
        check_terms(model, case.origin)
    require(
        model.dim > 0,
        f"{case.origin}: every parameter is fixed. Give at least one of them a range.",
    )
    models = {
        name: replace(model, release=releases[name], sensitivity=member.sensitivity)
        for name, member in members.items()
    }
    records = {name: _assumptions(samples, member) for name, member in members.items()}
    return Problem(models, samples, air, unit, domain, bounds, records.get("", records), warnings)


def with_sampled_shift(
    model: SourceModel, domain: Domain, bounds: dict[str, Bounds]
) -> SourceModel:
    """For a model whose place and times are to be the true ones: see `Misplacement`."""
    if model.misplacement is None:
        return model
    moved = {name: ends for name, ends in bounds.items() if not name.startswith("log10_")}
    ends = {name: to_device(own) for name, own in (moved | {"stop_h": (0, domain.hours)}).items()}
    return replace(model, misplacement=replace(model.misplacement, bounds=ends))


def _check_combination(case: Case) -> None:
    single = {
        "sites": case.sites is not None,
        "an event": case.event is not None,
        "terms": bool(case.terms),
        "a profile": case.source.release == "profile",
    }
    for name, given in single.items():
        require(
            not given or max(case.source.counts) == 1,
            f"{case.origin}: source.count is {case.source.count}, but a case with {name} has one "
            "source. Remove one of the two.",
        )


def _check_reach(
    case: Case, samples: xr.Dataset, members: list[Member], peak: np.ndarray
) -> list[str]:
    detected = samples["detected"].values
    if not (reached := detected & (peak > 0)).any():
        refuse_samples(
            samples,
            detected,
            f"no source within the prior can reach this or any other detection: their fields in "
            f"{listing(member.labels.attrs['origin'] for member in members)} are zero there. Widen "
            f"the prior in {case.origin}, or check the fields.",
        )
    each = [check_times(case.source, samples, one.labels, one.domain, one.peak) for one in members]
    each += [mismatches(samples, one.labels) for one in members]
    each += [[one.labels.attrs["doubt"]] for one in members if "doubt" in one.labels.attrs]
    warnings = list(dict.fromkeys(warning for own in each for warning in own))
    if (unreached := detected & ~reached).any():
        warnings.append(
            f"No source within the prior can reach {unreached.sum()} of the {detected.sum()} "
            "detections, whose fields are zero there: "
            f"{listing(samples['place'].values[unreached], 3)}."
        )
    for nuclide in nuclides_of(samples):
        if not detected[samples["nuclide"].values == nuclide].any():
            warnings.append(
                f"No sample detects {nuclide}, so the data give only an upper limit to its amount. "
                "Its median and its other limit, and those of its ratios, follow from the prior."
            )
    return warnings


def _needed_amounts(samples: xr.Dataset, peak: np.ndarray) -> dict[str, np.ndarray]:
    """To give each detection of a nuclide or, if none is in reach, each of its thresholds."""
    detected, reached = samples["detected"].values, peak > 0
    level = np.where(detected, samples["value"].values, samples["threshold"].values)
    needed = {}
    for nuclide in nuclides_of(samples):
        own = reached & (samples["nuclide"].values == nuclide)
        rows = next(rows for rows in (own & detected, own, reached) if rows.any())
        needed[nuclide] = level[rows] / peak[rows]
    return needed


def _assumptions(samples: xr.Dataset, member: Member) -> dict[str, Any]:
    applied = None
    if member.half_lives is not None:
        applied = dict(zip(samples["nuclide"].values.tolist(), member.half_lives, strict=True))
        applied = applied if len(applied) > 1 else member.half_lives[0]
    return assumptions_in(member.labels) | {"half_life_applied": applied}


def _misplacement(samples: xr.Dataset, domain: Domain, members: list[Member]) -> Misplacement:
    """Members are compared under one model, so the roughest of them sets its size."""
    usual = Misplacement(to_device(_detection_hour(samples, domain)))
    factor = max(float(one.labels.attrs.get("misplacement", 1)) for one in members)
    return replace(
        usual,
        km_per_hour=to_device(factor * usual.km_per_hour),
        hours_per_hour=to_device(factor * usual.hours_per_hour),
    )


def _detection_hour(samples: xr.Dataset, domain: Domain) -> float:
    """The detections' mean time; without times, the end of the prior."""
    times = np.concatenate(
        [samples[name].values[samples["detected"].values] for name in ("start", "stop")]
    )
    hours = (times[~np.isnat(times)] - domain.start) / HOUR
    return float(hours.mean()) if hours.size else domain.hours
