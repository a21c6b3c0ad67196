"""From spectra to the source: false alarms, detection limits, errors, speed, and the whole chain.

python benchmarks/chain.py [blanks] [sources] [station] [releases]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import jaxrecon
from jaxrecon.analysis.sources.decay import half_life_of
from jaxrecon.simulate.source import Release, collections, invented_fields, plume_of
from jaxrecon.simulate.station import Station
from reference_cases import data_folder

NUCLIDES = ["Cs-137", "I-131", "Ba-140", "Co-60", "Ce-141"]
STATIONS = {"usual": Station(), "a hundredth of the counts": Station(natural=0.01)}


def write_messages(folder, samples, contents, station, rng):
    folder.mkdir(parents=True, exist_ok=True)
    for sample, content in zip(samples.to_dict("records"), contents, strict=True):
        (folder / f"{sample['id']}.phd").write_text(station.message(sample, content, rng))
    return folder


def measured(contents, nuclides, station, seed):
    samples = collections("SIM", 0, 0, "2020-01-01", len(contents))
    with tempfile.TemporaryDirectory() as work:
        write_messages(Path(work), samples, contents, station, np.random.default_rng(seed))
        return jaxrecon.concentrations(work, nuclides)


def blanks(count=100):
    for name, station in STATIONS.items():
        table = measured([{}] * count, NUCLIDES, station, 0)
        score = table["net"] / table["net_sd"]
        print(f"{name}: {table['detected'].sum()} false alarms in {len(table)}; ", end="")
        print(f"net / sd has mean {score.mean():.2f} and sd {score.std():.2f}")
        print(table.groupby("nuclide")["detected"].sum().to_dict(), flush=True)


def sources(count=30):
    limits = measured([{}] * 3, NUCLIDES, Station(), 1).groupby("nuclide")["detection_limit"].mean()
    for factor in (1, 10, 1000):
        truth = factor * limits
        table = measured([truth.to_dict()] * count, NUCLIDES, Station(), factor)
        true = table["nuclide"].map(truth)
        inside = abs(table["net"] - true) < 1.645 * table["net_sd"]
        print(
            f"{factor} detection limits: {table['detected'].mean():.1%} detected, mean ratio "
            f"{(table['net'] / true).mean():.3f}, {inside.mean():.1%} within the 90 % interval",
            flush=True,
        )


def station():
    path = data_folder() / "spectra/station/sample.phd"
    for nuclide in ("Be-7", "Be-7", "Cs-137", "I-131", "Ba-140", "Cs-134", "La-140"):
        start = time.perf_counter()
        row = jaxrecon.concentrations(path, nuclide).iloc[0]
        seconds = time.perf_counter() - start
        print(f"{nuclide}: {row['net']:.2f} ± {row['net_sd']:.2f}, {seconds:.2f} s")


def one_release(seed, folder):
    """Whether the 90 % region holds the source, and the 90 % interval its amount.

    The transport errs as the default model supposes: by a scatter, a bias and a misplaced plume.
    """
    rng = np.random.default_rng(seed)
    places = [(136 + rng.uniform(-3, 3), lat + rng.uniform(-1, 1)) for lat in (34, 37, 40, 43)]
    samples = pd.concat(
        [collections(f"S{n}", *place, "2013-04-07T00:00", 4) for n, place in enumerate(places)],
        ignore_index=True,
    )
    edges = pd.date_range("2013-04-05", "2013-04-09", freq="2h")
    grid = np.linspace(30, 50, 41), np.linspace(118, 142, 49)
    fields = invented_fields(samples, edges, *grid, phase=rng.uniform(0, 6))
    lon, lat = (
        rng.uniform(121, 131),
        np.degrees(np.arcsin(rng.uniform(*np.sin(np.radians([39, 47]))))),
    )
    hour, amount = rng.uniform(0, 36), 10 ** rng.uniform(11, 13)
    travel = 54 - hour
    east, north, delay = rng.normal(size=3) / np.sqrt(rng.chisquare(4) / 4)
    seen = Release(
        np.clip(lon + east * travel / 111.2 / np.cos(np.radians(lat)), 118, 142),
        np.clip(lat + north * travel / 111.2, 30, 50),
        pd.Timestamp("2013-04-06") + pd.Timedelta(hours=hour + 0.05 * travel * delay),
        amount * rng.lognormal(0, 0.4),
    )
    plume = 1e3 * plume_of(samples, fields, seen, half_life_of("I-131"))
    plume *= np.exp(rng.lognormal(0, 0.3) * rng.standard_t(2, plume.size).clip(-5, 5))
    write_messages(folder / "spectra", samples, [{"I-131": one} for one in plume], Station(), rng)
    fields.to_netcdf(folder / "srs.nc", engine="h5netcdf")
    (folder / "case.toml").write_text(
        'spectra = { path = "spectra", nuclide = "I-131" }\nsrs = "srs.nc"\n[source]\n'
        "lon = [121, 131]\nlat = [39, 47]\namount = [1e11, 1e13]\n"
        "time = [2013-04-06T00:00:00Z, 2013-04-07T12:00:00Z]\n"
    )
    result = jaxrecon.locate(jaxrecon.load_case(folder / "case.toml"))
    cells = result["maps"]["location_probability"]
    above = float(cells.where(cells > cells.sel(lon=lon, lat=lat, method="nearest")).sum())
    low, high = result["posterior"]["log10_amount"].quantile([0.05, 0.95])
    share = (np.sort(cells.values.ravel())[::-1].cumsum() < 0.9).mean()
    return above < 0.9, above < 0.5, bool(low < np.log10(amount) < high), share


def releases(count=40):
    rows, seed = [], 0
    while len(rows) < count:
        with tempfile.TemporaryDirectory() as work:
            try:
                rows.append(one_release(seed, Path(work)))
            except jaxrecon.InputError as error:  # Nothing was detected.
                print(f"Release {seed}: {error}")
        seed += 1
    inside, half, amount, _ = np.sum(rows, 0)
    print(f"Of {count}: {inside:.0f} in the 90 % region, {half:.0f} in the 50 % region, ", end="")
    print(f"{amount:.0f} amounts in their 90 % interval. The median region covers ", end="")
    print(f"{np.median(np.array(rows)[:, 3]):.0%} of the prior.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (blanks, sources, station, releases)}
    for name in sys.argv[1:] or parts:
        parts[name]()
