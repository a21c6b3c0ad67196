"""The nuclides and their lines. `scripts/build_nuclides.py` makes the two files, from ENSDF."""

import csv
from functools import cache
from importlib.resources import files
from itertools import groupby
from typing import NamedTuple

import numpy as np


class Lines(NamedTuple):
    """In order of energy, with those of short-lived daughters in equilibrium."""

    emitter: np.ndarray
    origin: np.ndarray  # "gamma", "X-ray" or "annihilation".
    energy: np.ndarray  # keV
    energy_sd: np.ndarray
    intensity: np.ndarray  # Photons for each decay of the parent.
    intensity_sd: np.ndarray

    def where(self, kept: np.ndarray) -> "Lines":
        return Lines._make(column[kept] for column in self)

    @property
    def gammas(self) -> "Lines":
        return self.where(self.origin == "gamma")


class Nuclide(NamedTuple):
    name: str
    half_life: float  # Seconds.
    half_life_sd: float
    kind: str  # "natural", "fission", "activation", "medical" or "calibration".
    common: bool
    feeder: str  # A parent that is too slow to have it folded in, or "".
    lines: Lines

    def kept_up_by(self, parent: "Nuclide") -> "Nuclide":
        """It then decays at the parent's pace, and its own daughters follow that."""

        def ratio(emitter: str) -> float:
            theirs, own = (one.lines.where(one.lines.emitter == emitter) for one in (parent, self))
            return theirs.intensity.max() / own.intensity.max() if own.energy.size else 1.0

        factor = np.array([ratio(emitter) for emitter in self.lines.emitter]) / ratio(self.name)
        lines = self.lines._replace(
            intensity=factor * self.lines.intensity, intensity_sd=factor * self.lines.intensity_sd
        )
        return self._replace(
            half_life=parent.half_life, half_life_sd=parent.half_life_sd, lines=lines
        )


@cache
def nuclides() -> dict[str, Nuclide]:
    by_nuclide = {name: list(rows) for name, rows in groupby(_rows("lines"), lambda row: row[0])}
    table = {}
    for name, half_life, sd, kind, common, feeder in _rows("nuclides"):
        columns = np.reshape(by_nuclide.get(name, []), (-1, 7)).T
        lines = Lines(*columns[1:3].astype(str), *columns[3:].astype(float))
        table[name] = Nuclide(name, float(half_life), float(sd), kind, common == "1", feeder, lines)
    return table


def parents_of(emitter: str) -> list[str]:
    """The nuclides that a short-lived daughter is folded into, the shortest-lived first."""
    found = [one for one in nuclides().values() if emitter in one.lines.emitter]
    return [one.name for one in sorted(found, key=lambda one: one.half_life)]


def _rows(name: str) -> list[list[str]]:
    return list(csv.reader((files("jaxrecon.activity") / f"{name}.csv").read_text().splitlines()))[
        1:
    ]
