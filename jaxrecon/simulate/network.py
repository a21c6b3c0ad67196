"""A random network of stations, and random releases that it sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.analysis.settings import Source
from jaxrecon.analysis.sources.case import Case
from jaxrecon.simulate.source import Release, collections, invented_fields, measure, plume_of

START = datetime(2013, 4, 6)
_LEAST_DETECTIONS = 8
_LEAST_GAP = 5.0  # Degrees between two sources.


@dataclass(frozen=True)
class Network:
    """12 stations with 12 samples each, under 28 x 20 degrees of fields at 0.5 degrees and 3 h."""

    samples: pd.DataFrame
    phase: float
    fields: xr.DataArray

    @staticmethod
    def draw(rng: np.random.Generator) -> "Network":
        background = {"threshold": 0.07, "background_mean": 0.024, "background_sigma": 0.85}
        stations = [
            collections(f"S{number:02}", lon, lat, "2013-04-06T12:00", 12, **background)
            for number, (lon, lat) in enumerate(rng.uniform((130, 32), (144, 45), (12, 2)))
        ]
        samples, phase = pd.concat(stations, ignore_index=True), rng.uniform(0, 2 * np.pi)
        return Network(samples, phase, _fields(samples, phase))

    def other_weather(self, shift: float) -> xr.DataArray:
        """The fields in a wind whose meanders are `shift` radians further on."""
        return _fields(self.samples, self.phase + shift)

    def releases(self, rng: np.random.Generator, count: int = 1) -> list[Release]:
        """Well apart, and each of 9 to 24 hours and strong enough for several detections."""
        while True:
            found = [self._seen_release(rng) for _ in range(count)]
            gaps = [np.hypot(a.lon - b.lon, a.lat - b.lat) for a in found for b in found if a != b]
            if min(gaps, default=np.inf) >= _LEAST_GAP:
                return found

    def case(self, releases: Sequence[Release], rng: np.random.Generator, **source: Any) -> Case:
        """What it measures of the releases, with a scatter of 30 %."""
        prior = Source("constant", time=(START, START + timedelta(hours=72)), rate=(1e4, 1e10))
        samples = measure(self.samples, self.fields, releases, rng, scatter=0.3)
        return Case(samples, self.fields, replace(prior, **source))

    def _seen_release(self, rng: np.random.Generator) -> Release:
        while True:
            lon, lat, hour, power, hours = rng.uniform(
                (121, 36, 6, 11.5, 9), (134, 48, 42, 12.3, 24)
            )
            release = Release(lon, lat, START + timedelta(hours=hour), 10**power, hours)
            seen = plume_of(self.samples, self.fields, release) > 2 * self.samples["threshold"]
            if seen.sum() >= _LEAST_DETECTIONS:
                return release


def _fields(samples: pd.DataFrame, phase: float) -> xr.DataArray:
    edges = pd.date_range(START, periods=53, freq="3h")
    return invented_fields(
        samples, edges, np.linspace(30, 50, 41), np.linspace(118, 146, 57), phase
    )
