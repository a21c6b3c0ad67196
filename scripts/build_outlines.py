"""Rebuild jaxrecon/report/outlines.npz from countries-50m.json of npm's world-atlas 2.0.2.

python scripts/build_outlines.py countries-50m.json
"""

import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np


def arc_numbers(nested: list | int) -> list[int]:
    if isinstance(nested, int):
        return [nested if nested >= 0 else ~nested]  # TopoJSON's mark of a reversed arc.
    return [number for part in nested for number in arc_numbers(part)]


topology = json.loads(Path(sys.argv[1]).read_text())
countries = topology["objects"]["countries"]["geometries"]
uses = Counter(arc_numbers([country["arcs"] for country in countries]))
lines, is_border = [], []
for number, count in sorted(uses.items()):
    points = np.cumsum(topology["arcs"][number], 0) * topology["transform"]["scale"]
    points = np.rint(100 * (points + topology["transform"]["translate"])).astype(np.int16)
    # Cuts along the antimeridian and around the pole are not coast.
    lon = points[:, 0].astype(int)
    on_seam = (abs(lon) == 18_000) | (points[:, 1] < -8900)
    cuts = (abs(np.diff(lon)) > 18_000) | (on_seam[1:] & on_seam[:-1])
    for line in np.split(points, np.flatnonzero(cuts) + 1):
        if len(line) > 1:
            lines.append(line)
            is_border.append(count > 1)
np.savez_compressed(
    Path(__file__).parents[1] / "jaxrecon/report/outlines.npz",
    steps=np.diff(np.concatenate(lines).astype(np.int32), axis=0, prepend=0),
    lengths=[len(line) for line in lines],
    is_border=is_border,
)
