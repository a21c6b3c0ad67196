"""From a labelled case to the arrays of the source model. Every check on a case happens by here."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array

from jaxrecon.analysis.case import Case, Fields
from jaxrecon.analysis.decay import pending_half_life, surviving_fractions
from jaxrecon.analysis.domain import HOUR, Domain, check_times, find_domain
from jaxrecon.analysis.packing import pack, padded_samples, to_device
from jaxrecon.analysis.pairing import pair
from jaxrecon.analysis.settings import Bounds
from jaxrecon.analysis.source_priors import make_priors, prior_bounds
from jaxrecon.io.errors import InputError, listing
from jaxrecon.io.samples import refuse_samples, samples_from_frame
from jaxrecon.io.units import Unit, concentration_unit
from jaxrecon.source.misplacement import Misplacement
from jaxrecon.source.model import SourceModel
from jaxrecon.source.published_errors import PublishedErrors
from jaxrecon.source.releases import ConstantRelease, InstantRelease
from jaxrecon.source.samples import Samples
from jaxrecon.source.transport_errors import TransportErrors


@dataclass(frozen=True)
class Problem:
    model: SourceModel
    samples: xr.Dataset
    unit: Unit
    domain: Domain
    bounds: dict[str, Bounds]
    assumptions: dict[str, Any]  # About the fields, for the record.
    warnings: list[str]


def prepare(case: Case) -> Problem:
    """Check a case and turn it into arrays. `prepare(case).model` is pure JAX."""
    samples = (
        samples_from_frame(case.samples) if isinstance(case.samples, pd.DataFrame) else case.samples
    )
    unit = concentration_unit(samples.attrs["unit"])
    assert unit is not None
    fields = case.fields if isinstance(case.fields, Fields) else Fields(case.fields)
    labels = fields.labels
    index = pair(samples, labels)
    labels = labels.isel(sample=index)
    domain = find_domain(case.source, samples, labels, case.origin)
    half_life = pending_half_life(case.source.half_life, samples, labels, case.origin)
    surviving = surviving_fractions(half_life, samples, domain) if half_life else None
    model_error = case.likelihood.model_error
    arrays = _sample_arrays(samples, model_error)

    lasting = case.source.release == "constant"
    key = (index.tobytes(), domain, lasting, None if surviving is None else surviving.tobytes())
    sensitivity, peak = fields.packed(
        key, lambda array: pack(array, index, domain, surviving, summed=lasting)
    )
    detected = samples["detected"].values
    if not (reached := detected & (peak > 0)).any():
        refuse_samples(
            samples,
            detected,
            f"no source within the prior can reach this or any other detection: their fields in "
            f"{labels.attrs['origin']} are zero there. Widen the prior in {case.origin}, or check "
            "the fields.",
        )
    warnings = check_times(case.source, samples, labels, domain, peak)
    if (unreached := detected & ~reached).any():
        warnings.append(
            f"No source within the prior can reach {unreached.sum()} of the {detected.sum()} "
            "detections, whose fields are zero there: "
            f"{listing(samples['place'].values[unreached], 3)}."
        )

    needed_amounts = samples["value"].values[reached] / (unit.factor * peak[reached])
    bounds = prior_bounds(case.source, domain, case.priors, needed_amounts)
    priors = make_priors(bounds, case.priors, case.origin)
    default = model_error is None
    model = SourceModel(
        priors | TransportErrors.priors() if default else priors,
        ConstantRelease(to_device(domain.hours)) if lasting else InstantRelease(),
        sensitivity,
        arrays,
        TransportErrors() if default else PublishedErrors(to_device(model_error)),
        to_device(unit.factor),
        None if case.likelihood.p_h1 == 1 else to_device(case.likelihood.p_h1),
        Misplacement(to_device(_detection_hour(samples, domain))) if default else None,
    )
    if not model.free_names:
        raise InputError(
            f"{case.origin}: every parameter is fixed. Give at least one of them a range."
        )
    known = ("decay_applied", "coordinates_are", "first_index")
    assumptions = {name: labels.attrs[name] for name in known if name in labels.attrs}
    return Problem(
        model,
        samples,
        unit,
        domain,
        bounds,
        assumptions | {"half_life_applied": half_life},
        warnings,
    )


def _sample_arrays(samples: xr.Dataset, model_error: float | None) -> Samples:
    detected, value, uncertainty, threshold, sigma = (
        samples[name].values
        for name in ("detected", "value", "uncertainty", "threshold", "background_sigma")
    )
    if model_error == 0:
        remedy = "Give one, or raise or remove likelihood.model_error."
        refuse_samples(
            samples, detected & ~(uncertainty > 0), f"a detection has no uncertainty. {remedy}"
        )
        refuse_samples(
            samples,
            ~detected & np.isnan(sigma),
            f"a non-detection has no background_sigma. {remedy}",
        )
    if (blank := np.isnan(threshold)).any():
        # A detection's threshold only sets where the default errors turn from additive to relative.
        typical = pd.Series(threshold).groupby(samples["station"].values).transform("median")
        typical = typical.fillna(value[detected].min() if blank.all() else np.nanmedian(threshold))
        threshold = np.where(blank, np.fmin(typical, value), threshold)
    value = np.where(detected, value, threshold)
    usual_sigma = 0 if model_error is None else np.sqrt(np.log1p(model_error**2)) or 1
    padding = padded_samples(detected.size) - detected.size

    def column(values: np.ndarray, dtype: type = float) -> Array:
        return to_device(
            np.pad(values, (0, padding), "edge" if dtype is float else "constant"), dtype
        )

    return Samples(
        column(np.ones_like(detected), bool),
        column(detected, bool),
        column(value),
        column(np.where(detected, np.nan_to_num(uncertainty), 0)),
        column(threshold),
        column(np.nan_to_num(samples["background_mean"].values)),
        column(np.nan_to_num(sigma, nan=usual_sigma)),
    )


def _detection_hour(samples: xr.Dataset, domain: Domain) -> float:
    """The detections' mean time; without times, the end of the prior."""
    times = np.concatenate(
        [samples[name].values[samples["detected"].values] for name in ("start", "stop")]
    )
    hours = (times[~np.isnat(times)] - domain.start) / HOUR
    return float(hours.mean()) if hours.size else domain.hours
