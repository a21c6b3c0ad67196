"""The rate of a profile through time."""

import equinox as eqx
import jax
import numpy as np
import xarray as xr
from jaxtyping import Array

from jaxrecon.analysis.devices import to_device
from jaxrecon.analysis.results import QUANTILES
from jaxrecon.analysis.runs import Run
from jaxrecon.analysis.sources.domain import Domain
from jaxrecon.source.profiles import ProfileRelease, SegmentedRelease
from jaxrecon.source.releases import Parameters

_MOST_INTERVALS = 1000


def release_history(
    release: ProfileRelease | SegmentedRelease, run: Run, rows: np.ndarray, domain: Domain
) -> tuple[xr.Dataset, xr.DataArray]:
    """The summary of the rate in each step, and its equal-weight draws, which `rows` picks."""
    edges = domain.edges(every=-(-domain.steps.count // _MOST_INTERVALS))
    draws = jax.tree.map(lambda values: values[rows.ravel()], run.parameters)
    released = np.asarray(_released_by(release, draws, to_device(edges)), float)
    amounts = 10 ** draws["log10_amount"][:, None].astype(float) * np.diff(released).clip(min=0)
    rates = amounts / (3600 * np.diff(edges))
    times = domain.start + (3600e3 * edges).round().astype("m8[ms]")
    coords = {"time": times[:-1] + np.diff(times) / 2}
    summary = xr.Dataset(
        {
            "start_h": ("time", edges[:-1]),
            "stop_h": ("time", edges[1:]),
            "amount": ("time", amounts.mean(0)),
            "rate": ("time", rates.mean(0)),
            "rate_quantiles": (("level", "time"), np.quantile(rates, QUANTILES, axis=0)),
        },
        coords | {"level": list(QUANTILES)},
    )
    rates = rates.astype(np.float32).reshape(*rows.shape, -1)
    return summary, xr.DataArray(rates, coords, ("chain", "draw", "time"))


def pressed_ends(rates: xr.DataArray) -> list[str]:
    """Warnings about a release that is probably under way at an end of the prior."""
    strong = (rates.values > rates.values.max(-1, keepdims=True) / 4).mean((0, 1))
    return [
        f"The release is still strong at the prior's {side} bound of time. Widen source.time, "
        "unless that bound is certain."
        for side, chance in (("lower", strong[0]), ("upper", strong[-1]))
        if chance > 0.5
    ]


@eqx.filter_jit
def _released_by(
    release: ProfileRelease | SegmentedRelease, draws: Parameters, edges: Array
) -> Array:
    return jax.vmap(release.released_by, (0, None))(draws, edges)
