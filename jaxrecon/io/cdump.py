"""HYSPLIT's concentration files (cdump) of backward runs, one for each sample."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from jaxrecon.io.axes import check_sizes, degrees_apart
from jaxrecon.io.errors import InputError, Unstated
from jaxrecon.io.plumes import (
    Cells,
    Mass,
    Plume,
    Plumes,
    by_step,
    check_count,
    check_masses,
    chosen_species,
    same_for_all,
    source_layers,
)
from jaxrecon.io.records import Records, open_records, text_of
from jaxrecon.io.threads import in_order
from jaxrecon.io.times import checked_time

_KIND = "HYSPLIT concentration file"
_FIRST_YEAR = 1941  # Of HYSPLIT's two-digit years.
_CHECKED_STEPS = 24  # The youngest, whose mass shows whether the amount released can be right.
_SUFFIX = re.compile(r"\.(cdump|bin|dat|con)$", re.IGNORECASE)


@dataclass(frozen=True)
class _Dump:
    path: Path
    packed: bool
    stop: np.datetime64
    position: tuple[float, float]
    cells: Cells
    edges: np.ndarray
    offsets: list[dict[int, int]]  # For each step, from the oldest: where each level's record is.
    tops: np.ndarray
    species: str


def cdump_plumes(
    paths: Sequence[Path],
    *,
    released: float | None,
    species: str | int | None,
    height: float | tuple[float, float] | None,
) -> Plumes:
    dumps = [_scan(path, species) for path in paths]
    masses = list(in_order(partial(_mass, released or 1.0), dumps))
    if released is None:
        fullest = max(mass.fullest for mass in masses)  # As if it filled a layer of 1000 m.
        raise Unstated(
            f"{paths[0]}: HYSPLIT's files do not say how much the run released. Give the emission "
            'rate times its hours, from CONTROL, as srs = { path = "...", released = 1.0 } in the '
            "case file, or with --released.",
            "released",
            10.0 ** round(np.log10(1000 * fullest or 1)),
        )
    plumes, layers = [], []
    for dump in dumps:
        thickness, layer = source_layers(dump.path, dump.tops, height)
        layers.append({"layer_m": layer, "species": dump.species})
        name = _SUFFIX.sub("", dump.path.name)
        read = partial(_read, dump, thickness / thickness.sum() / released)
        plumes.append(
            Plume(name, dump.path, dump.cells, dump.edges, read, dump.stop, position=dump.position)
        )
    check_masses(masses, believed=True)
    attrs = {"format": "HYSPLIT cdump", "released": released} | same_for_all(paths, layers)
    return Plumes(plumes, list(paths), attrs)


def _scan(path: Path, species: str | int | None) -> _Dump:
    with open_records(path, _KIND, ">") as file:
        *_, num_sources, packing = file.fields("S4" + ",i4" * 6, "i4")
        file.expect(0 < num_sources <= 100_000)
        sources = [file.fields("i4,i4,i4,i4,f4,f4,f4", "i4") for _ in range(num_sources)]
        ny, nx, dy, dx, south, west, _ = file.fields("i4,i4,f4,f4,f4,f4")
        cells = Cells(west, south, dx, dy, nx, ny).checked(path)
        levels, pollutants = _counted(file, "i4"), list(map(text_of, _counted(file, "S4")))
        ends = [_period(file, path)]
        if ends[0][1] > ends[0][0]:
            raise InputError(f"{path}: this is a forward run. Give the backward run of the sample.")
        wanted, offsets = chosen_species(path, pollutants, species), []
        while True:
            offsets.append(_offsets(file, levels.tolist(), pollutants, wanted))
            if file.ended:
                break
            ends.append(_period(file, path))
            check_sizes(path, steps=len(ends))
        stops = {_time(path, *source[:4], *source[7][:1].tolist()) for source in sources}

    later, earlier = np.array(ends[::-1]).T
    if not ((earlier < later).all() and np.array_equal(earlier[1:], later[:-1])):
        raise InputError(
            f"{path}: its sampling periods have gaps, overlaps or no length. Run HYSPLIT with "
            "averages over one interval after another."
        )
    lat, lon = np.array([source[4:6] for source in sources]).T
    if len(stops) > 1 or not (degrees_apart(lon, lat, lon[0], lat[0]) < 0.5).all():
        raise InputError(
            f"{path}: the run starts from several places or times, so its samples are merged. "
            "Run each sample alone."
        )
    return _Dump(
        path,
        packing.tolist() == [1],
        stops.pop(),
        (round(float(lon[0]), 4), round(float(lat[0]), 4)),
        cells,
        np.append(earlier, later[-1]),
        offsets[::-1],
        np.sort(levels[levels > 0]),  # Level 0 is deposition.
        pollutants[wanted],
    )


def _counted(file: Records, kind: str) -> np.ndarray:
    content = file.array("u1")
    return file.unpack(content[4:], kind, file.unpack(content[:4], "i4", 1)[0])


def _period(file: Records, path: Path) -> tuple[np.datetime64, np.datetime64]:
    start, stop = (_time(path, *file.fields("i4,i4,i4,i4,i4")[:5]) for _ in range(2))
    return start, stop


def _time(path: Path, year: int, month: int, day: int, hour: int, minute: int = 0) -> np.datetime64:
    year = year if year >= 100 else _FIRST_YEAR + (year - _FIRST_YEAR) % 100
    return checked_time(path, datetime(year, month, day) + timedelta(hours=hour, minutes=minute))


def _offsets(
    file: Records, levels: list[int], pollutants: list[str], wanted: int
) -> dict[int, int]:
    """Producers differ in the order of a period's records, so each one's labels decide."""
    found: dict[int, list[int]] = {level: [] for level in levels}
    for _ in range(len(levels) * len(pollutants)):
        offset, (pollutant, level) = file.offset, file.skip_but("S4,i4")
        file.expect(level in found and text_of(pollutant) in pollutants)
        if text_of(pollutant) == pollutants[wanted]:
            found[level].append(offset)
    namesakes = pollutants.count(pollutants[wanted])
    file.expect(all(len(offsets) == namesakes for offsets in found.values()))
    turn = pollutants[:wanted].count(pollutants[wanted])
    return {level: offsets[turn] for level, offsets in found.items()}


def _mass(released: float, dump: _Dump) -> Mass:
    lowest = _read(
        dump, source_layers(dump.path, dump.tops, None)[0] > 0, slice(-_CHECKED_STEPS, None)
    )
    if not ((lowest.data >= 0) & (lowest.data < np.inf)).all():
        raise InputError(f"{dump.path}: it has negative or infinite values. Copy it again.")
    whole = dump.cells.holds(*dump.position) and dump.edges[-1] >= dump.stop
    return Mass(str(dump.path), dump.cells.fullest(lowest) / released, whole)


def _read(dump: _Dump, weights: np.ndarray, steps: slice = slice(None)) -> csr_array:
    """`weights` are the layers'."""
    parts, count = [], 0
    with open_records(dump.path, _KIND, ">") as file, np.errstate(all="ignore"):
        for offsets in dump.offsets[steps]:
            layers = []
            for top, weight in zip(dump.tops[weights > 0], weights[weights > 0], strict=True):
                file.seek(offsets[top])
                numbers, values = _level(file, dump)
                check_count(dump.path, count := count + values.size)
                layers.append((numbers, values * weight))
            parts.append(tuple(map(np.concatenate, zip(*layers, strict=True))))
        return by_step(parts, dump.cells)


def _level(file: Records, dump: _Dump) -> tuple[Any, np.ndarray]:
    cells, content = dump.cells, file.array("u1")[8:]
    if dump.packed:
        entries = file.unpack(content[4:], "i2,i2,f4", file.unpack(content[:4], "i4", 1)[0])
        column, row = (entries[name].astype(np.int32) - 1 for name in ("f0", "f1"))
        file.expect(((column >= 0) & (column < cells.nx) & (row >= 0) & (row < cells.ny)).all())
        values = entries["f2"]
    else:
        values = file.unpack(content, "f4", cells.nx * cells.ny)
        row, column = np.divmod(numbers := np.flatnonzero(values != 0), cells.nx)
        values = values[numbers]
    # The first and last columns of a global grid are the two halves of one.
    return row * cells.nx + column * (column * cells.dx < 360 - cells.dx / 2), values
