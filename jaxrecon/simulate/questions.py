"""A case with a known truth for each of the analyst's questions."""

from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxrecon.analysis.settings import Classical, Event
from jaxrecon.analysis.sources.case import Case
from jaxrecon.analysis.sources.decay import half_life_of
from jaxrecon.io.fields import Fields
from jaxrecon.simulate.network import Network
from jaxrecon.simulate.source import Release, measure

TRUE = "true"  # The name of the site, or the member, that made the data.
NUCLIDE_FACTORS = {"Xe-133": 10, "Xe-131m": 1, "Xe-135": 5}  # Of the release's amount.


class Question(NamedTuple):
    case: Case
    releases: list[Release]


def question_case(name: str, rng: np.random.Generator, count: int = 2) -> Question:
    """On a random network. `count` is the true number for "1 to 3 sources"."""
    network = Network.draw(rng)
    releases = network.releases(rng, count if name == "1 to 3 sources" else 1)
    first, source, extra = releases[0], {}, {"fields": Fields(network.fields)}
    if name.startswith("profile"):
        later = first.start + timedelta(hours=first.hours)
        releases = [replace(first, hours=6), replace(first, start=later, hours=6)]
        source = {"release": "profile"}
    if name == "profile, known site":
        source |= {"lon": first.lon, "lat": first.lat}
    elif name == "1 to 3 sources":
        source = {"count": (1, 3)}
    elif name == "50 sites":
        lon, lat = np.vstack([(first.lon, first.lat), rng.uniform((119, 31), (145, 49), (49, 2))]).T
        extra |= {"sites": pd.DataFrame({"name": [TRUE, *range(49)], "lon": lon, "lat": lat})}
    elif name == "10 members":
        others = {str(n): Fields(network.other_weather(n * np.pi / 5)) for n in range(1, 10)}
        extra = {"fields": others | {TRUE: extra["fields"]}}
    elif name == "3 nuclides":
        extra |= {"samples": _nuclide_samples(network, first, rng)}
    elif name == "an event":
        extra |= {"event": Event(first.lon, first.lat, 20, 10, 30, time=first.start)}
    elif name == "classical methods":
        extra |= {"classical": Classical()}
    return Question(replace(network.case(releases, rng, **source), **extra), releases)


def _nuclide_samples(network: Network, release: Release, rng: np.random.Generator) -> pd.DataFrame:
    """Each collection has one transport error of 50 %, and each measurement its own of 5 %."""
    fields = network.fields * rng.lognormal(0, 0.5, (len(network.samples), 1, 1, 1))
    return pd.concat(
        measure(
            network.samples,
            fields,
            replace(release, amount=factor * release.amount),
            rng,
            scatter=0.05,
            half_life=half_life_of(nuclide),
        ).assign(nuclide=nuclide)
        for nuclide, factor in NUCLIDE_FACTORS.items()
    )
