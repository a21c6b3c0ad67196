"""The sample table as the source model's arrays."""

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array

from jaxrecon.analysis.devices import to_device
from jaxrecon.analysis.sources.decay import nuclides_of
from jaxrecon.analysis.sources.packing import padded_samples
from jaxrecon.io.samples import refuse_samples
from jaxrecon.source.nuclides import Nuclides
from jaxrecon.source.samples import Samples


def same_air(samples: xr.Dataset, field: np.ndarray) -> np.ndarray:
    """A number for each collection, which rows share if they have one station and stop or field."""
    station, stop = np.char.lower(samples["station"].values), samples["stop"].values
    known = (station != "") & ~np.isnat(stop)
    labels = np.where(known, np.char.add(station, stop.astype(str)), field.astype(str))
    return pd.factorize(labels)[0]


def nuclide_arrays(samples: xr.Dataset) -> Nuclides | None:
    if len(names := nuclides_of(samples)) == 1:
        return None
    measures = samples["nuclide"].values == np.array(names)[:, None]
    padding = padded_samples(measures.shape[1]) - measures.shape[1]
    return Nuclides(tuple(names), to_device(np.pad(measures, ((0, 0), (0, padding))), bool))


def sample_arrays(samples: xr.Dataset, model_error: float | None, air: np.ndarray) -> Samples:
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
        alike = [samples[name].values for name in ("station", "nuclide")]
        typical = pd.Series(threshold).groupby(alike).transform("median")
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
        _leads(samples, air, padding),
    )


def _leads(samples: xr.Dataset, air: np.ndarray, padding: int) -> Array | None:
    """A sample's lead depends only on the nuclides before it, so their joint density is proper."""
    if air.max() + 1 == air.size:
        return None
    lead, first_detection = np.arange(air.size + padding), np.full(air.size, -1)
    for nuclide in nuclides_of(samples):
        (rows,) = np.nonzero(samples["nuclide"].values == nuclide)
        earlier = first_detection[air[rows]]
        lead[rows] = np.where(earlier < 0, rows, earlier)
        leading = rows[(earlier < 0) & samples["detected"].values[rows]]
        first_detection[air[leading]] = leading
    return to_device(lead, int)
