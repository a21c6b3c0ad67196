"""Time and memory to locate a release from 200 global SRM fields (0.5 degrees, 3 h, 14 days).

Each plume grows to about 6 % of the globe and has about 750,000 non-zero values. That continues
the growth of a real five-day field, which reaches 1.3 %. The prior is the whole globe and period.
"""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from commands import measure

NUM_FIELDS, NUM_PLUMES, NUM_STEPS = 200, 20, 112


def plume(lon, lat):
    parts = []
    for step in range(1, NUM_STEPS + 1):
        radius = (
            2 + 48 * (step / NUM_STEPS) ** 0.75
        )  # In cells of latitude; twice that in longitude.
        north, east = np.mgrid[-50:51, -100:101]
        square = (north**2 + (east / 2) ** 2) / radius**2
        inside = square < 1
        cells = {
            "lat": lat + north[inside] / 2,
            "lon": (lon + (east[inside] - 3 * step) / 2 + 180) % 360 - 180,
            "step": step,
            "value": np.exp(-6 * square[inside]) / (1000 * radius**2 * 2.5e9),
        }
        parts.append(pd.DataFrame(cells))
    return pd.concat(parts)


def write_case(folder):
    rng, rows = np.random.default_rng(0), []
    (folder / "srm").mkdir()
    for number in range(NUM_PLUMES):
        near = number < 3  # These stations see the source.
        lon, lat = (
            (100 + 6 * number, 40 + 2 * number) if near else rng.integers([-180, -60], [180, 60])
        )
        table = plume(lon, lat)
        at_source = table.query("lon == 40 and lat == 42 and 44 <= step <= 48")["value"].sum()
        value = 1e3 * 1e10 * 3 * 3600 * at_source
        body = gzip.compress(
            table.to_csv(sep=" ", header=False, index=False, float_format="%.5g").encode(), 1
        )
        for copy in range(NUM_FIELDS // NUM_PLUMES):
            name = f"S{number:02}{copy}"
            header = f'{lon} {lat} 20200314 00 20200315 00 1.0 336 3 3 0.5 0.5 "{name}"\n'
            (folder / "srm" / f"{name}.srm.gz").write_bytes(gzip.compress(header.encode()) + body)
            rows.append(
                {"id": name, "detected": value > 0.2, "value": value * rng.lognormal(0, 0.5)}
            )
    pd.DataFrame(rows).assign(threshold=0.2, unit="mBq/m3").to_csv(
        folder / "samples.csv", index=False
    )
    (folder / "case.toml").write_text(
        'samples = "samples.csv"\nsrs = { path = "srm", coordinates = "centre" }\n'
        '[source]\nrelease = "constant"\n'
    )
    print(f"{len(table)} values a field; {sum(row['detected'] for row in rows)} detections")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        folder = Path(work)
        write_case(folder)
        print(measure(["locate", folder / "case.toml", "--out", folder / "out"], folder / "cache"))
        print((folder / "out/summary.json").read_text())
