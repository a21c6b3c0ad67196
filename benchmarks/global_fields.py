"""Time and memory for 200 global fields (0.5 degrees, 3 h, 14 days) in each format.

Each plume grows to about 6 % of the globe and has about 750,000 non-zero values. That continues
the growth of a real five-day field, which reaches 1.3 %. The prior is the whole globe and period.
With a folder as the argument, the files are kept there for the next run.
"""

import gzip
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from commands import measure
from model_files import (
    FlexpartRun,
    Sample,
    cdump_bytes,
    write_flexpart_binary,
    write_flexpart_netcdf,
)

NUM_PLUMES, NUM_COPIES, NUM_STEPS = 20, 10, 112
GRID = (-180, -89.5, 0.5, 0.5, 720, 359)
LON, LAT = GRID[0] + np.arange(GRID[4]) / 2, GRID[1] + np.arange(GRID[5]) / 2
STOP = pd.Timestamp("2020-03-15")
SOURCES = {
    "SRM": '{ path = "srm", coordinates = "centre" }',
    "HYSPLIT": '{ path = "cdump", released = 1.0 }',
    "FLEXPART binary": '"flexpart"',
    "FLEXPART NetCDF": '"flexpart.nc"',
    "Converted": '"srs.nc"',
}


def plume(sample, step):
    """Over (lat, lon), `step` + 1 steps before the stop."""
    radius = 2 + 48 * ((step + 1) / NUM_STEPS) ** 0.75  # In cells of latitude; twice in longitude.
    east = (LON - sample.lon + 1.5 * (step + 1) + 180) % 360 - 180
    square = ((2 * (LAT[:, None] - sample.lat)) ** 2 + east**2) / radius**2
    return np.exp(-6 * square, where=square < 1, out=0 * square) / (1000 * radius**2 * 2.5e9)


def srm_rows(steps):
    """In the fixed columns of the Canadian files, less their spread."""
    step, row, column = np.nonzero(steps)
    table = np.column_stack([LAT[row], LON[column], step + 1, 1e15 * steps[step, row, column]])
    return ("%9.2f %8.2f %4d %14.5E\n" * len(table) % tuple(table.ravel())).encode()


def write_cases(folder):
    rng, rows, samples = np.random.default_rng(0), [], []
    for name in ("srm", "cdump"):
        (folder / name).mkdir(parents=True)
    for number in range(NUM_PLUMES):
        near = number < 3  # These stations see the source.
        place = (
            (100 + 6 * number, 40 + 2 * number) if near else rng.integers([-180, -60], [180, 60])
        )
        sample = Sample("", *map(float, place), STOP - pd.Timedelta(days=1), STOP)
        steps = np.array([plume(sample, step) for step in range(NUM_STEPS)])
        value = 1e3 * 1e10 * 3 * 3600 * steps[43:48, LAT == 42, LON == 40].sum()
        body = gzip.compress(srm_rows(steps), 6)
        dump = cdump_bytes(sample, GRID, steps[:, None, None])
        for copy in range(NUM_COPIES):
            name = f"S{number:02}{copy}"
            header = (
                f'{place[0]} {place[1]} 20200314 00 20200315 00 1e15 336 3 3 0.5 0.5 "{name}"\n'
            )
            (folder / "srm" / f"{name}.srm.gz").write_bytes(gzip.compress(header.encode()) + body)
            (folder / "cdump" / f"{name}.cdump").write_bytes(dump)
            samples.append(sample._replace(name=name))
            rows.append(
                {"id": name, "detected": value > 0.2, "value": value * rng.lognormal(0, 0.5)}
            )
    table = pd.DataFrame(rows).assign(threshold=0.2, unit="mBq/m3")
    table.to_csv(folder / "samples.csv", index=False)
    print(f"{np.count_nonzero(steps)} values a field; {table['detected'].sum()} detections")

    volume = 300 * 55_597.5**2 * np.cos(np.radians(LAT))[:, None]

    def seconds(step, _):
        own = [(plume(one, step) * volume * 10_800)[None, None] for one in samples[::NUM_COPIES]]
        return [field for field in own for _ in range(NUM_COPIES)]

    run = FlexpartRun(samples, GRID, NUM_STEPS, seconds)
    write_flexpart_binary(folder / "flexpart", run)
    write_flexpart_netcdf(folder / "flexpart.nc", run)


def measure_all(folder):
    if not (folder / "flexpart.nc").exists():
        write_cases(folder)
    for name, srs in SOURCES.items():
        case = folder / f"{name}.toml"
        case.write_text(f'samples = "samples.csv"\nsrs = {srs}\n[source]\nrelease = "constant"\n')
        commands = {"inspect": [], "locate": ["--out", folder / "results" / name]}
        commands |= {"convert": ["--out", folder / "srs.nc"]} if name == "SRM" else {}
        for command, options in commands.items():
            with tempfile.TemporaryDirectory() as cache:
                print(name, command, measure([command, case, *options], Path(cache)), flush=True)
    print(f"srs.nc has {(folder / 'srs.nc').stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        measure_all(Path(sys.argv[1] if sys.argv[1:] else work))
