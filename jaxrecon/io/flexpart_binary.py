"""FLEXPART's binary output: a header, and a file of sparse grids for each time and species."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from jaxrecon.io.axes import SECOND, check_sizes
from jaxrecon.io.errors import InputError, first_bytes
from jaxrecon.io.flexpart import Release, Run, check_timing
from jaxrecon.io.plumes import Cells, chosen_species
from jaxrecon.io.records import ByteOrder, Records, open_records, text_of
from jaxrecon.io.times import checked_time

_KIND = "FLEXPART output file"
_DEPOSITION_RECORDS = 8  # Wet and dry come first, and are empty in backward runs.


@dataclass(frozen=True)
class _Grids:
    files: list[Path]
    offsets: list[np.ndarray]  # In each file, of the air's block over (release, age class).
    order: ByteOrder
    real: str
    num_cells: int
    num_levels: int

    def residence(
        self, release: int, steps: np.ndarray, layers: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for step in steps:
            with open_records(self.files[step], _KIND, self.order) as file:
                blocks = [self._block(file, offset) for offset in self.offsets[step][release]]
                index, seconds = map(np.concatenate, zip(*blocks, strict=True))
                level, numbers = np.divmod(index - self.num_cells, self.num_cells)  # From level 1.
                file.expect(((level >= 0) & (level < self.num_levels)).all())
            kept = np.isin(level, np.flatnonzero(layers))
            yield numbers[kept], seconds[kept]

    def _block(self, file: Records, offset: int) -> tuple[np.ndarray, np.ndarray]:
        """Values come in runs of neighbouring cells, and each run has the other sign."""
        file.seek(offset)
        num_runs, starts, num_values, values = map(file.array, ("i4", "i4", "i4", self.real))
        (firsts,) = np.nonzero(np.diff(np.signbit(values), prepend=~np.signbit(values[:1])))
        file.expect(num_runs.tolist() == [starts.size] == [firsts.size])
        file.expect(num_values.tolist() == [values.size])
        lengths = np.diff(firsts, append=values.size)
        return np.repeat(starts - firsts, lengths) + np.arange(values.size), abs(values)


def read_binary_run(path: Path, *, species: str | int | None) -> Run:
    """`path` is the run's header or header_nest."""
    folder, nest = path.parent, path.name.endswith("_nest")
    # With SURF_ONLY, only these headers say that the files hold a single level.
    surface_only = list(folder.glob("header*_grid_time"))
    path = next((other for other in surface_only if other.name == f"{path.name}_grid_time"), path)
    if not path.exists():
        raise InputError(f"{path}: no such file. Copy the run's whole output, with its header.")
    order = ">" if first_bytes(path, 2) == b"\0\0" else "<"
    with open_records(path, "FLEXPART header", order) as file:
        file.skip()
        step, averaging, *_ = file.fields("i4,i4,i4")
        step = check_timing(path, step, averaging, backward=step < 0)
        real = "f8" if file.length() == 40 else "f4"  # Debian builds it with 8-byte reals.
        west, south, nx, ny, dx, dy, _ = file.fields(f"{real},{real},i4,i4,{real},{real}")
        cells = Cells(west + dx / 2, south + dy / 2, dx, dy, nx, ny).checked(path)
        *_, tops = file.fields("i4,", real)
        day, clock, _ = file.fields("i4,i4")
        end = checked_time(path, datetime.strptime(f"{day:08}{clock:06}", "%Y%m%d%H%M%S"))
        num_names, num_fields, _ = file.fields("i4,i4")
        names = [text_of(file.fields("i4,")[1]) for _ in range(num_names)][2::3]
        num_releases, _ = file.fields("i4,")
        check_sizes(path, samples=max(num_fields, num_releases))
        releases = [_release(file, real, num_names) for _ in range(num_releases)]
        *_, source_unit, receptor_unit, _ = file.fields("i4,i4,i4,i4,i4")
        num_ages, ages = file.fields("i4,", "i4")
        file.expect(0 < num_ages == ages.size and ages.min() > 0)

    number = chosen_species(path, names, species)
    pattern = re.compile(rf"grid_time{'_nest' * nest}_(\d{{14}})_{number + 1:03}")
    files = sorted(file for file in folder.iterdir() if pattern.fullmatch(file.name))
    if not files and receptor_unit <= 2:
        raise InputError(
            f"{folder}: no grid_time{'_nest' * nest}_*_{number + 1:03} files beside its header. "
            "Copy the run's whole output."
        )
    indices = [_index(file, order, end, (num_fields, num_ages)) for file in files]
    grids = _Grids(files, [offsets for _, offsets in indices], order, real, nx * ny, tops.size)
    return Run(
        name=(folder.absolute().parent if folder.name == "output" else folder.absolute()).name,
        path=folder,
        files=[path, *files],
        end=end,
        step=step,
        stamps=np.array([stamp for stamp, _ in indices]),
        cells=cells,
        tops=tops[:1] if surface_only else tops,
        releases=releases,
        num_fields=num_fields,
        units=(source_unit, receptor_unit),
        oldest=int(ages.max()),
        attrs={"format": "FLEXPART binary", "species": names[number]},
        residence=grids.residence,
    )


def _release(file: Records, real: str, num_masses: int) -> Release:
    start, stop, _ = file.fields("i4,i4")
    west, south, east, north, *_ = file.fields(",".join([real] * 6))
    file.skip()
    name = text_of(file.array("u1"))
    for _ in range(num_masses):
        file.skip()
    return Release(name, start, stop, round((west + east) / 2, 4), round((south + north) / 2, 4))


def _index(
    path: Path, order: ByteOrder, end: np.datetime64, shape: tuple[int, int]
) -> tuple[int, np.ndarray]:
    """The file's time, and where its blocks are, so that each sample need read only its own."""
    with open_records(path, _KIND, order) as file:
        named = checked_time(path, datetime.strptime(path.name.split("_")[-2], "%Y%m%d%H%M%S"))
        stamp, _ = file.fields("i4,")
        if abs(end + stamp * SECOND - named) > SECOND:
            raise InputError(
                f"{path}: its time does not go with the header beside it. Remove other runs' "
                "files, or run FLEXPART again with LINVERSIONOUT = 0."
            )
        offsets = []
        for _ in range(shape[0] * shape[1]):
            for _ in range(_DEPOSITION_RECORDS):
                file.skip()
            offsets.append(file.offset)
            for _ in range(4):
                file.skip()
        file.expect(file.ended)
    return stamp, np.reshape(offsets, shape)
