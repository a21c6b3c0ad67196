"""Files as HYSPLIT and FLEXPART lay them out, for tests and benchmarks of the readers.

A grid is (west, south, dx, dy, nx, ny), of cell centres. Steps go back in time from `stop`.
"""

import struct
import zlib
from typing import NamedTuple

import h5netcdf
import h5py
import numpy as np
import pandas as pd
import xarray as xr


class Sample(NamedTuple):
    name: str
    lon: float
    lat: float
    start: pd.Timestamp
    stop: pd.Timestamp


def record(order, form, *items, then=b""):
    content = struct.pack(order + form, *items) + then
    length = struct.pack(order + "i", len(content))
    return length + content + length


def cdump_bytes(sample, grid, steps, step_h=3, levels=(300,), names=("TEST",), packed=True):
    """Each of `steps` is over (pollutant, level, lat, lon). A negative `step_h` runs forward."""
    west, south, dx, dy, nx, ny = grid

    def clock(time):
        return time.year % 100, time.month, time.day, time.hour

    stop, names = sample.stop, [name.encode().ljust(4) for name in names]
    parts = [
        record(">", "4s7i", b"NARR", *clock(stop), 0, 1, packed),
        record(">", "4i3fi", *clock(stop), sample.lat, sample.lon, 10, stop.minute),
        record(">", "2i4f", ny, nx, dy, dx, south, west),
        record(">", f"{len(levels) + 1}i", len(levels), *levels),
        record(">", "i", len(names), then=b"".join(names)),
    ]
    for number, values in enumerate(steps):
        for edge in (number, number + 1):
            time = stop - pd.Timedelta(hours=edge * step_h)
            parts.append(record(">", "6i", *clock(time), time.minute, 0))
        for name, own in zip(names, values, strict=True):
            for level, field in zip(levels, own, strict=True):
                content = field.astype(">f4").tobytes() if not packed else _packed(field)
                parts.append(record(">", "4si", name, level, then=content))
    return b"".join(parts)


def _packed(field):
    row, column = np.nonzero(field)
    entries = np.rec.fromarrays([column + 1, row + 1, field[row, column]], ">i2,>i2,>f4")
    return struct.pack(">i", row.size) + entries.tobytes()


class FlexpartRun(NamedTuple):
    """`seconds(step, species)` gives, for each sample, an array over (age, level, lat, lon)."""

    samples: list
    grid: tuple
    num_steps: int
    seconds: object
    step_s: int = -10_800  # Negative when backward.
    tops: tuple = (300.0,)
    ages: tuple = (999_999_999,)
    species: tuple = ("TRACER",)
    units: tuple = (1, 1)
    decay: float = -6.9e-4
    averaging_s: int | None = None
    num_fields: int | None = None

    @property
    def end(self):
        return max(sample.stop for sample in self.samples)

    def period(self, sample):
        return [round((time - self.end).total_seconds()) for time in (sample.start, sample.stop)]


def write_flexpart_binary(folder, run, order="<", real="f", nest=""):
    folder.mkdir(parents=True, exist_ok=True)
    west, south, dx, dy, nx, ny = run.grid
    end, num_levels = map(int, f"{run.end:%Y%m%d %H%M%S}".split()), len(run.tops)
    day, clock = end

    def line(form, *items):
        return record(order, form.replace("f", real), *items)

    parts = [
        line("2i256s", day, clock, b"Version 10.4"),
        line("3i", run.step_s, run.averaging_s or run.step_s, -900),
        line("2f2i2f", west - dx / 2, south - dy / 2, nx, ny, dx, dy),
        line(f"i{num_levels}f", num_levels, *run.tops),
        line("2i", day, clock),
        line("2i", 3 * len(run.species), run.num_fields or len(run.samples)),
    ]
    for name in run.species:
        for levels, prefix in ((1, "WD_"), (1, "DD_"), (num_levels, "")):
            parts.append(line("i10s", levels, (prefix + name).encode().ljust(10)))
    parts.append(line("i", len(run.samples)))
    for sample in run.samples:
        parts += [line("2ih", *run.period(sample), 1), line("6f", *sample[1:3] * 2, 0, 10)]
        parts += [line("2i", 1000, 1), line("45s", sample.name.encode().ljust(40))]
        parts += [line("f", 12.0)] * 3 * len(run.species)
    parts += [
        line("5i", 1, 1, 0, *run.units),
        line(f"{len(run.ages) + 1}i", len(run.ages), *run.ages),
    ]
    (folder / f"header{nest}").write_bytes(b"".join(parts + [line(f"{ny}f", *[0] * ny)] * nx))

    def block(field):
        index = np.flatnonzero(field)
        begins = np.diff(index, prepend=-2) > 1
        values = field.ravel()[index] * np.where(begins.cumsum() % 2, 1, -1)
        arrays = (index[begins] + nx * ny).astype(order + "i4"), values.astype(order + real)
        return b"".join(line("i", a.size) + record(order, "", then=a.tobytes()) for a in arrays)

    deposition = 2 * block(np.zeros(0))
    for step, species in np.ndindex(run.num_steps, len(run.species)):
        stamp = (step + 1) * run.step_s
        fields = run.seconds(step, species)
        blocks = _once_each(fields, lambda own: b"".join(deposition + block(age) for age in own))
        name = (
            f"grid_time{nest}_{run.end + pd.Timedelta(seconds=stamp):%Y%m%d%H%M%S}_{species + 1:03}"
        )
        (folder / name).write_bytes(line("i", stamp) + b"".join(blocks))
    return folder


def write_flexpart_netcdf(path, run):
    west, south, dx, dy, nx, ny = run.grid
    start, stop = np.array([run.period(sample) for sample in run.samples], "i4").T
    columns = {"RELSTART": start, "RELEND": stop}
    columns["RELCOM"] = np.array([sample.name.ljust(45) for sample in run.samples], "S45")
    for name, place in (("LNG", 1), ("LAT", 2)):
        degrees = np.array([sample[place] for sample in run.samples], "f4")
        columns |= {f"REL{name}1": degrees, f"REL{name}2": degrees}
    stamps = run.step_s * np.arange(1, run.num_steps + 1, dtype="i4")
    coords = {
        "time": ("time", stamps, {"units": f"seconds since {run.end:%Y-%m-%d %H:%M}"}),
        "longitude": (west + dx * np.arange(nx)).astype("f4"),
        "latitude": (south + dy * np.arange(ny)).astype("f4"),
        "height": np.array(run.tops, "f4"),
    }
    attrs = {"ldirect": np.sign(run.step_s), "dxout": np.float32(dx), "dyout": np.float32(dy)}
    attrs |= {"loutstep": run.step_s, "loutaver": run.averaging_s or run.step_s}
    attrs |= dict(zip(("ind_source", "ind_receptor"), run.units, strict=True))
    variables = {name: ("numpoint", values) for name, values in columns.items()}
    variables["LAGE"] = "nageclass", np.array(run.ages, "i4")
    xr.Dataset(variables, coords, attrs).to_netcdf(path, engine="h5netcdf")

    dims = "nageclass", "pointspec", "time", "height", "latitude", "longitude"
    chunks = 1, 1, 1, len(run.tops), ny, nx
    with h5netcdf.File(path, "a") as file:
        file.dimensions["pointspec"] = run.num_fields or len(run.samples)
        for number, name in enumerate(run.species, 1):
            made = file.create_variable(
                f"spec{number:03}_mr", dims, "f4", chunks=chunks, compression="gzip"
            )
            made.attrs.update(units="s", long_name=name.ljust(10), decay=np.float32(run.decay))
    with h5py.File(path, "a") as file:
        for step, species in np.ndindex(run.num_steps, len(run.species)):
            stored = file[f"spec{species + 1:03}_mr"].id
            fields = run.seconds(step, species)
            packed = _once_each(
                fields, lambda own: [zlib.compress(age.astype("f4")) for age in own]
            )
            for release, ages in enumerate(packed):
                for age, content in enumerate(ages):
                    stored.write_direct_chunk((age, release, step, 0, 0, 0), content)
    return path


def _once_each(fields, encode):
    """A large benchmark gives many samples the same array."""
    fields = list(fields)
    encoded = {key: encode(field) for key, field in {id(one): one for one in fields}.items()}
    return [encoded[id(field)] for field in fields]
