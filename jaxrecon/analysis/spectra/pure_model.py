"""A spectrum as the arrays of the Gibbs sampler."""

from collections.abc import Sequence

import jax
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from jaxrecon.analysis.devices import stacked
from jaxrecon.analysis.spectra.layout import WINDOW_BINS
from jaxrecon.analysis.spectra.measured import Measured
from jaxrecon.analysis.spectra.survey import survey
from jaxrecon.analysis.spectra.window_model import prepare
from jaxrecon.io.errors import require
from jaxrecon.spectrum.collapsed import Region


def spectrum_model(
    counts: ArrayLike,
    energies: ArrayLike,
    *,
    energy_range: tuple[float, float] | None = None,
    fwhm: float | Sequence[float] | None = None,
    num_chains: int = 4,
) -> Region:
    """The default model of a spectrum, as a pytree whose `sample` is pure JAX.

    `energies` are the channels' centres, and are kept as given. The other arguments are those of
    `fit_spectrum`. This call itself fits on the host, and cannot be traced.
    """
    counts, energies = np.asarray(counts), np.asarray(energies)
    require(
        counts.ndim == 1 and counts.shape == energies.shape and num_chains > 0,
        "Give one energy for each count, and at least one chain.",
    )
    measured = Measured.of(xr.DataArray(counts, {"energy": energies}))
    layout = survey(measured, fwhm=fwhm, recalibrate=False).layout
    spans = layout.windows(*layout.edges[list(measured.channel_range(energy_range))])
    rng, rows, starts = np.random.default_rng(0), [], []
    for span in spans:
        model, origin = prepare(layout, span), layout.edges[span.starts[0]]
        bins = (
            np.searchsorted(span.starts + measured.first_channel, range(counts.size), "right") - 1
        )
        rows.append(
            (
                model.window,
                np.where((bins >= 0) & (bins < span.starts.size - 1), bins, WINDOW_BINS),
                measured.energy(layout.channel(origin + np.asarray(model.window.edges))),
                np.array([span.low, span.high]) - origin,
            )
        )
        starts.append(model.starts(num_chains, rng))
    windows, *tables = stacked(rows)
    by_chain = stacked([stacked(own) for own in zip(*starts, strict=True)])
    return jax.device_put(Region(windows, by_chain, *tables))
