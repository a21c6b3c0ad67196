"""FLEXPART's backward runs, from residence times to sensitivities."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from jaxrecon.io.axes import SECOND
from jaxrecon.io.errors import InputError, Unstated
from jaxrecon.io.plumes import (
    Cells,
    Plume,
    Plumes,
    by_step,
    check_count,
    same_for_all,
    source_layers,
)
from jaxrecon.io.times import NOT_A_TIME

_MASS, _MIXING_RATIO = 1, 2  # The values of IND_SOURCE and IND_RECEPTOR.


class Release(NamedTuple):
    """Run backwards, a release is a sample."""

    name: str
    start: int  # Seconds from the run's later end.
    stop: int
    lon: float
    lat: float


@dataclass(frozen=True)
class Run:
    """What both encodings hold."""

    name: str
    path: Path
    files: list[Path]
    end: np.datetime64
    step: int  # Seconds.
    stamps: np.ndarray  # The earlier edge of each step, in seconds from the end, as stored.
    cells: Cells
    tops: np.ndarray
    releases: list[Release]
    num_fields: int
    units: tuple[int, int]  # Of the source and of the receptor.
    oldest: int  # The age at which particles end, in seconds.
    attrs: dict[str, Any]
    # For a release, some stamps' positions and a mask of layers: each step's cells and seconds,
    # summed over the layers and age classes.
    residence: Callable[[int, np.ndarray, np.ndarray], Iterator[tuple[np.ndarray, np.ndarray]]]


def check_timing(path: Path, step: int, averaging: int, *, backward: bool) -> int:
    """Returns the step's length."""
    if not backward:
        raise InputError(
            f"{path}: this is a forward run. Give a backward run (LDIRECT = -1) whose releases "
            "are the samples."
        )
    if step == 0 or abs(averaging) != abs(step):
        raise InputError(
            f"{path}: it averages over {abs(averaging)} s every {abs(step)} s, so the sensitivity "
            "in between is unknown. Run FLEXPART with LOUTAVER equal to LOUTSTEP."
        )
    return abs(step)


def flexpart_plumes(
    runs: Sequence[Run],
    *,
    height: float | tuple[float, float] | None,
    air_density: float | tuple[float, float] | None,
) -> Plumes:
    plumes, attrs, names = [], [], iter(_names(runs))
    for run in runs:
        order = _checked_order(run)
        edges = np.append(run.stamps[order], run.stamps.max() + run.step)
        thickness, layer = source_layers(run.path, run.tops, height)
        scale = _density_factor(run, air_density) / (thickness.sum() * run.step)
        attrs.append(run.attrs | {"layer_m": layer})
        for number, release in enumerate(run.releases):
            start, stop = _collection(run, release)
            count = max(int(np.searchsorted(edges[:-1], (stop - run.end) / SECOND)), 1)
            aged = run.oldest < release.stop - edges[0]
            plumes.append(
                Plume(
                    next(names),
                    run.path,
                    run.cells,
                    run.end + edges[: count + 1] * SECOND,
                    partial(_read, run, number, order[:count], thickness > 0, scale),
                    stop,
                    start if start < stop else NOT_A_TIME,
                    release.name,
                    (release.lon, release.lat) if abs(release.lat) <= 90 else (np.nan, np.nan),
                    # Before this, some of the sample's particles have ended, and then all.
                    known_from=stop - run.oldest * SECOND if aged else NOT_A_TIME,
                )
            )
    common = same_for_all([run.path for run in runs], attrs)
    if any(_MIXING_RATIO in run.units for run in runs):
        common["air_density"] = air_density
    return Plumes(plumes, [file for run in runs for file in run.files], common)


def _checked_order(run: Run) -> np.ndarray:
    """The positions of the stamps, from the earliest."""
    if not 0 < len(run.releases) <= run.num_fields:
        raise InputError(
            f"{run.path}: {len(run.releases)} releases share {run.num_fields} field, so their "
            "samples are merged. Run FLEXPART with IOUTPUTFOREACHRELEASE = 1."
        )
    order = np.argsort(run.stamps)
    if not order.size or abs(run.stamps).max() > 1e9:
        raise InputError(f"{run.path}: the run has no usable output times. Check that it finished.")
    if (gaps := np.diff(run.stamps[order]) != run.step).any():
        missing = run.end + (run.stamps[order][gaps.argmax()] + run.step) * SECOND
        raise InputError(
            f"{run.path}: the output for {missing.astype('M8[s]')} is missing, or that of another "
            "run is mixed in. Copy the run's whole output into an empty folder."
        )
    return order


def _collection(run: Run, release: Release) -> tuple[np.datetime64, np.datetime64]:
    """FLEXPART truncates its times, so that 17:30 may be stored as a second later."""
    start, stop = (run.end + 60 * round(time / 60) * SECOND for time in release[1:3])
    return start, stop


def _names(runs: Sequence[Run]) -> list[str]:
    """The first of these that tells all the samples apart."""
    pairs = [(run, release) for run in runs for release in run.releases]
    choices = [
        [release.name for _, release in pairs],
        [run.name for run, _ in pairs],
        [
            f"{release.name}_{_collection(run, release)[1].astype('M8[m]').item():%Y%m%d%H%M}"
            for run, release in pairs
        ],
    ]
    numbered = [f"{run.name}_{n}" for run in runs for n in range(1, len(run.releases) + 1)]
    usable = (names for names in choices if all(names) and max(Counter(names).values()) == 1)
    return next(usable, numbered) if pairs else []


def _density_factor(run: Run, air_density: float | tuple[float, float] | None) -> float:
    if not set(run.units) <= {_MASS, _MIXING_RATIO}:
        raise InputError(
            f"{run.path}: IND_SOURCE and IND_RECEPTOR are {run.units[0]} and {run.units[1]}. "
            "Deposition is not supported: run FLEXPART for air, with both set to 1."
        )
    if _MIXING_RATIO not in run.units:
        return 1.0
    if air_density is None:
        raise Unstated(
            f"{run.path}: the run is in mixing ratios (IND_SOURCE {run.units[0]}, IND_RECEPTOR "
            f"{run.units[1]}), and does not hold the air's density. Give it in kg/m3, as "
            "air_density = 1.2 or [at the source, at the stations] under srs in the case file, or "
            "with --air-density.",
            "air_density",
            1.2,
        )
    source, receptor = np.where(np.equal(run.units, _MIXING_RATIO), air_density, 1.0)
    return float(receptor / source)


def _read(run: Run, release: int, steps: np.ndarray, layers: np.ndarray, scale: float) -> csr_array:
    parts, count, per_second = [], 0, scale / run.cells.row_areas
    with np.errstate(all="ignore"):  # Values that are not finite are refused later.
        for numbers, seconds in run.residence(release, steps, layers):
            check_count(run.path, count := count + seconds.size)
            parts.append((numbers, seconds * per_second[numbers // run.cells.nx]))
        return by_step(parts, run.cells)
