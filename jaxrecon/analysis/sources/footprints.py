"""Sensitivity fields from winds alone, for those who have no transport model."""

import math
import threading
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import csr_array

from jaxrecon.analysis.devices import compiled, on_cpu, to_device
from jaxrecon.analysis.sources.packing import padded
from jaxrecon.io.axes import HOUR, circles_the_globe, spacing, utc
from jaxrecon.io.errors import require
from jaxrecon.io.fields import Fields, as_sparse
from jaxrecon.io.plume_sets import join
from jaxrecon.io.plumes import Cells, Plume, Plumes
from jaxrecon.io.samples import collections_from, refuse_samples
from jaxrecon.io.winds import checked_winds, read_winds, wind_values
from jaxrecon.transport import PuffModel, Receptor, Winds

_CELL_SIZES, _USUAL_CELLS = (0.1, 0.25, 0.5, 1.0), 70_000
_MOST_FIELD_VALUES, _MOST_PUFFS = 500_000_000, 512
_MOMENT_H = 0.5  # Between puffs, and between the moments of which a step is the mean.
# One layer of wind errs by some 20 % of the way travelled, and a full transport model by 5 %.
_MISPLACEMENT = 4.0
_FAINTEST, _FAINTEST_SHARE = 1e-30, 1e-5  # Below this, or this share of its step's peak, is zero.


def footprints(
    winds: Path | str | xr.Dataset,
    samples: Path | str | pd.DataFrame | xr.Dataset,
    *,
    level: float | Sequence[float] = (),
    mixing_depth: float = 1500.0,
    initial_sigma: float = 20_000.0,
    growth: float = 4000.0,
    half_life: float | None = None,
    hours: float = 336.0,
    cell: float | None = None,
    step: float | None = None,
) -> Fields:
    """Each sample's field in one layer of wind, by backward puffs. It is a first look.

    The values are computed, in batches, when they are needed.

    Parameters
    ----------
    winds
        A NetCDF file or a dataset, with u and v over time, latitude and longitude.
    samples
        A sample table, of which `lon`, `lat`, `start`, `stop` and `id` or `station` are used.
    level
        Which of the winds' levels to take the mean of, if they have several.
    mixing_depth, initial_sigma, growth
        The layer's depth and a new puff's sd, in metres; and the sd's growth, in metres an hour.
    half_life
        In seconds. Without it the fields hold no decay, and `locate` applies each nuclide's.
    hours
        How far to go back from each sample's stop, if the winds allow it.
    cell, step
        In degrees and hours. By default they follow from the winds' grid and the period.
    """
    sizes = {"mixing_depth": mixing_depth, "initial_sigma": initial_sigma, "hours": hours}
    sizes |= {"half_life": half_life, "cell": cell, "step": step}
    for name, value in sizes.items():
        require(value is None or 0 < value < math.inf, f"{name} is {value}. Make it positive.")
    require(0 <= growth < math.inf, f"growth is {growth}. Give metres an hour, from 0.")
    require(mixing_depth >= 20, f"mixing_depth is {mixing_depth}. Give it in metres, from 20.")
    winds = (
        checked_winds(winds, level) if isinstance(winds, xr.Dataset) else read_winds(winds, level)
    )
    samples = collections_from(samples)
    cells = _output_cells(winds, cell)
    _check_coverage(winds, samples)

    first, stops = winds["time"].values[0], samples["stop"].values
    hours = min(hours, (stops.max() - first) / HOUR)
    step = step or (1.0 if hours <= 120 else 3.0)
    require(0.1 <= step <= 24, f"step is {step}. Give 0.1 to 24 hours.")
    length = np.timedelta64(round(3600 * step), "s")
    count = math.ceil(hours / step - 1e-6)
    require(
        count * cells.nx * cells.ny <= _MOST_FIELD_VALUES,
        f"{count} steps of {cells.nx} by {cells.ny} cells are past the limit of "
        f"{_MOST_FIELD_VALUES:,} values in a field. Raise cell or step, or lower hours.",
    )
    ends = np.ceil((stops - first) / length - 1e-6).astype(int)  # In steps from the first wind.
    collection_h = ((stops - samples["start"].values) / HOUR).max()
    model = PuffModel(
        *map(to_device, (mixing_depth, initial_sigma, growth, (half_life or math.inf) / 3600)),
        num_puffs=min(padded(math.ceil(collection_h / _MOMENT_H), 2, 24), _MOST_PUFFS),
    )
    batches = _Batches(model, winds, samples, cells, ends, count, float(length / HOUR))
    origin = Path(winds.attrs["origin"])
    columns = (samples[name].values for name in ("id", "stop", "start", "station", "lon", "lat"))
    plumes = []
    for row, (name, stop, start, station, lon, lat) in enumerate(zip(*columns, strict=True)):
        edges = first + length * np.arange(max(ends[row] - count, 0), ends[row] + 1)
        read = partial(batches.read, row, edges.size - 1)
        plumes.append(Plume(name, origin, cells, edges, read, stop, start, station, (lon, lat)))
    levels = "".join(f" at {one:g}" for one in np.ravel(level))
    settings = (
        f"{winds.attrs['variables']}{levels}; {mixing_depth:g} m deep; sd {initial_sigma:g} m, "
        f"growing by {growth:g} m/h"
    )
    attrs = {"format": "puffs", "puff_model": settings, "misplacement": _MISPLACEMENT}
    attrs |= (
        {"decay_applied": 1, "half_life": float(half_life)} if half_life else {"decay_applied": 0}
    )
    return join(Plumes(plumes, [], attrs), origin)


class _Batches:
    """Computes a field together with its neighbours in the table, which are wanted next."""

    def __init__(
        self,
        model: PuffModel,
        winds: xr.Dataset,
        samples: xr.Dataset,
        cells: Cells,
        ends: np.ndarray,
        count: int,
        step: float,
    ) -> None:
        first = winds["time"].values[0]
        with winds:
            self.winds = _wind_arrays(winds, (ends.min() - count) * step, ends.max() * step, cells)
        self.model, self.grid = model, (to_device(cells.lat), to_device(cells.lon))
        period = [(samples[name].values - first) / HOUR for name in ("start", "stop")]
        self.receptors = np.array([samples["lon"], samples["lat"], *period, ends * step])
        moments = math.ceil(step / _MOMENT_H - 1e-6)
        before = ((np.arange(count * moments) + 0.5) / moments - count) * step
        self.before = to_device(before.reshape(count, moments))
        budget = 2**23 if on_cpu() else 2**28  # Values.
        self.size = int(np.clip(budget // (count * cells.nx * cells.ny), 1, ends.size))
        self.batch, self.lock = lru_cache(2)(self._compute), threading.Lock()

    def read(self, row: int, num_steps: int) -> csr_array:
        with self.lock:
            values = np.asarray(self.batch(row // self.size), np.float32)
        return as_sparse(values[row % self.size, -num_steps:].reshape(num_steps, -1))

    def _compute(self, batch: int) -> jax.Array:
        rows = (batch * self.size + np.arange(self.size)) % self.receptors.shape[1]
        *receptor, end = map(to_device, self.receptors[:, rows])
        return _fields(self.model, self.winds, Receptor(*receptor), end, self.before, *self.grid)


@compiled
@partial(eqx.filter_vmap, in_axes=(None, None, 0, 0, None, None, None))
def _fields(
    model: PuffModel,
    winds: Winds,
    receptor: Receptor,
    end: jax.Array,
    before: jax.Array,
    lats: jax.Array,
    lons: jax.Array,
) -> jax.Array:
    field = model.footprint(winds, receptor, end + before, lats, lons)
    faintest = jnp.maximum(_FAINTEST_SHARE * field.max((1, 2), keepdims=True), _FAINTEST)
    return jnp.where(field < faintest, 0, field)


def _output_cells(winds: xr.Dataset, cell: float | None) -> Cells:
    """Centred on multiples of their size, throughout the winds' grid."""
    lon, lat = winds["lon"].values, winds["lat"].values
    if cell is None:
        area, finest = np.ptp(lon) * np.ptp(lat), min(spacing(lon), spacing(lat), 0.5)
        fitting = (
            size for size in _CELL_SIZES if size >= 0.8 * finest and area / size**2 <= _USUAL_CELLS
        )
        cell = next(fitting, _CELL_SIZES[-1])
    west, south = (math.ceil(axis[0] / cell - 1e-3) for axis in (lon, lat))
    nx, ny = (math.floor(axis[-1] / cell + 1e-3) + 1 for axis in (lon, lat))
    nx = west + math.floor(360 / cell + 1e-3) if circles_the_globe(lon) else nx
    cells = Cells(west * cell, south * cell, cell, cell, nx - west, ny - south)
    return cells.checked(winds.attrs["origin"])


def _check_coverage(winds: xr.Dataset, samples: xr.Dataset) -> None:
    times, lon, lat, origin = (
        *(winds[dim].values for dim in ("time", "lon", "lat")),
        winds.attrs["origin"],
    )
    # Downloads end at 23:00 or 18:00, and the last wind may stand for one more interval.
    refuse_samples(
        samples,
        (samples["start"].values < times[0])
        | (samples["stop"].values > times[-1] + spacing(times)),
        f"its collection is not within the winds in {origin}, which run from {utc(times[0])} to "
        f"{utc(times[-1])}. Give winds for its whole period, or remove the row.",
    )
    grid = Cells(lon[0], lat[0], spacing(lon), spacing(lat), lon.size, lat.size)
    refuse_samples(
        samples,
        ~np.array(list(map(grid.holds, samples["lon"].values, samples["lat"].values))),
        f"its station is outside the winds in {origin}, which cover {lon[0]:g} to {lon[-1]:g} E "
        f"and {lat[0]:g} to {lat[-1]:g} N. Give winds for a larger region, or remove the row.",
    )


def _wind_arrays(winds: xr.Dataset, begin_h: float, end_h: float, cells: Cells) -> Winds:
    """Only the period that is needed, and no finer than the puffs could follow."""
    hours = (winds["time"].values - winds["time"].values[0]) / HOUR
    first = np.clip(np.searchsorted(hours, begin_h, "right") - 1, 0, hours.size - 2)
    window = {"time": slice(first, np.searchsorted(hours, end_h) + 1)}
    closed = circles_the_globe(winds["lon"].values)
    for dim, intervals in (
        ("lat", winds.sizes["lat"] - 1),
        ("lon", winds.sizes["lon"] - 1 + closed),
    ):
        most = min(int(cells.dx / 2 / spacing(winds[dim].values) + 1e-3), intervals // 2)
        stride = max((n for n in range(1, most + 1) if intervals % n == 0), default=1)
        window[dim] = slice(None, None, stride)
    winds = winds.isel(window)
    lon = winds["lon"].values
    speeds = (wind_values(winds, name) for name in "uv")
    if closed:
        lon = np.append(lon, lon[0] + 360)
        speeds = (np.concatenate([speed, speed[..., :1]], -1) for speed in speeds)
    return Winds(
        *map(to_device, speeds), *map(to_device, (hours[window["time"]], winds["lat"], lon))
    )
