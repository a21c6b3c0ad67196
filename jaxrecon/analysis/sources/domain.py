"""The prior's extent in space and time, and the part of the fields that it needs."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from jaxrecon.analysis.settings import Bounds, Source
from jaxrecon.io.axes import HOUR, circles_the_globe, edges_of, spacing, utc
from jaxrecon.io.errors import InputError, listing
from jaxrecon.io.field_labels import known_span
from jaxrecon.io.samples import refuse_samples

_LONGEST_TRAVEL = np.timedelta64(25, "D")
_SLACK = 1e-3  # Of a cell: bounds that differ from the grid's only by rounding are inside it.


@dataclass(frozen=True)
class Span:
    """A run of `count` cells or steps from index `first`. Longitude indices wrap around."""

    first: int
    count: int
    origin: float  # The first cell's centre, or the first step's start in hours.
    step: float

    @property
    def coordinates(self) -> np.ndarray:
        return self.origin + self.step * np.arange(self.count)


@dataclass(frozen=True)
class Domain:
    """Hours count from `start`. Without a grid, the fields are for one site."""

    start: np.datetime64
    hours: float
    steps: Span
    lon: Bounds | None = None
    lat: Bounds | None = None
    columns: Span | None = None
    rows: Span | None = None

    @property
    def has_area(self) -> bool:
        return all(ends is not None and ends[0] < ends[1] for ends in (self.lon, self.lat))

    @property
    def is_one_site(self) -> bool:
        return all(ends is None or ends[0] == ends[1] for ends in (self.lon, self.lat))

    @property
    def site(self) -> tuple[float, float]:
        """Where to read the fields, if `is_one_site`. Fields without a grid ignore it."""
        return (self.lon[0], self.lat[0]) if self.lon and self.lat else (0.0, 0.0)

    @property
    def extent(self) -> str:
        assert self.lon and self.lat
        return "the prior, which covers {:g} to {:g} E and {:g} to {:g} N".format(
            *self.lon, *self.lat
        )

    def wrapped(self, lon: np.ndarray) -> np.ndarray:
        """In the turn that is centred on the prior."""
        assert self.lon
        return lon - 360 * np.round((lon - sum(self.lon) / 2) / 360)

    def holds(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        assert self.lon and self.lat
        lon = self.wrapped(lon)
        return (abs(lon - lon.clip(*self.lon)) < 1e-6) & (abs(lat - lat.clip(*self.lat)) < 1e-6)

    def through_the_end(self, labels: xr.Dataset) -> "Domain":
        """With every later step of the fields, for a release that may outlast the prior."""
        known = int((labels["time"].values < known_span(labels)[1].min()).sum())
        return replace(self, steps=replace(self.steps, count=known - self.steps.first))

    def edges(self, every: int = 1) -> np.ndarray:
        """Of the prior's steps, in hours, with `every` so many joined."""
        inner = self.steps.coordinates[every::every]
        return np.concatenate([[0], inner[inner < self.hours], [self.hours]])


def find_domain(source: Source, samples: xr.Dataset, labels: xr.Dataset, origin: str) -> Domain:
    """`labels` are the coordinates of the samples' fields, in the samples' order."""
    start, hours, steps = _period(source, samples, labels, origin)
    if (shortest := (source.bounds("duration_h") or (0, 0))[0]) > hours:
        raise InputError(
            f"{origin}: a release of {shortest:g} h does not fit in the {hours:g} h of "
            "source.time. Shorten source.duration_h, or widen source.time."
        )
    lon, lat = source.bounds("lon"), source.bounds("lat")
    if "lon" not in labels.dims:
        if any(bounds and bounds[0] != bounds[1] for bounds in (lon, lat)):
            raise InputError(
                f"{origin}: the fields in {labels.attrs['origin']} are for one site, so source.lon "
                "and source.lat cannot be ranges. Remove them, or give gridded fields."
            )
        return Domain(start, hours, steps)
    lon, columns = _extent("lon", lon, labels, origin)
    lat, rows = _extent("lat", lat, labels, origin)
    return Domain(start, hours, steps, lon, lat, columns, rows)


def check_times(
    source: Source, samples: xr.Dataset, labels: xr.Dataset, domain: Domain, peak: np.ndarray
) -> list[str]:
    """Refuse samples whose dates cannot belong to their fields, and return any warnings."""
    first_edge = domain.start + np.timedelta64(round(3600 * domain.steps.origin), "s")
    too_early = (samples["stop"].values <= first_edge) & (peak > 0)
    too_late = samples["start"].values > labels["time"].values[-1] + _LONGEST_TRAVEL
    refuse_samples(
        samples,
        too_early | too_late,
        f"its collection does not go with the times of its field in {labels.attrs['origin']}. "
        "Correct its dates, or its id.",
    )
    if source.time is not None:
        return []
    warnings, places, detected = [], samples["place"].values, samples["detected"].values
    known_from, known_until = known_span(labels)
    if (limiting := known_from > known_from[detected].max()).any():
        warnings.append(
            f"The prior begins only at {utc(domain.start)}, because the fields of later "
            f"samples go no further back: {listing(places[limiting], 3)}. "
            "Remove those rows to allow an earlier release."
        )
    if (limiting := known_until < _latest_release(samples, labels)).any():
        warnings.append(
            f"The prior ends already at {utc(known_until.min())}, because some fields end before "
            f"their samples do: {listing(places[limiting], 3)}. Compute them up to the samples' "
            "stops, or remove those rows, to allow a later release."
        )
    return warnings


def _latest_release(samples: xr.Dataset, labels: xr.Dataset) -> np.datetime64:
    last_detection = samples["stop"].values[samples["detected"].values].max()
    return np.fmin(edges_of(labels["time"].values)[-1], last_detection)


def _extent(
    name: str, bounds: Bounds | None, labels: xr.Dataset, origin: str
) -> tuple[Bounds, Span]:
    centres = labels[name].values
    step = float(spacing(centres))
    low, high = bounds or (float(centres[0]), float(centres[-1]))
    first_centre, periodic = centres[0], False
    if name == "lon":
        first_centre += 360 * np.floor((low - first_centre + step / 2 + _SLACK * step) / 360)
        periodic = circles_the_globe(centres)
    begin, end = (low - first_centre) / step, (high - first_centre) / step
    # The outer half of an edge cell takes that cell's value.
    if not periodic and (begin < -0.5 - _SLACK or end > centres.size - 0.5 + _SLACK):
        raise InputError(
            f"{origin}: source.{name} runs from {low:g} to {high:g}, outside the fields in "
            f"{labels.attrs['origin']}, whose cell centres run from {centres[0]:g} to "
            f"{centres[-1]:g}. Narrow source.{name}, or compute the fields over a larger region."
        )
    first, last = int(np.floor(begin + _SLACK)), int(np.ceil(end - _SLACK))
    if not periodic:
        first, last = min(max(first, 0), centres.size - 2), min(last, centres.size - 1)
    return (low, high), Span(
        first, max(last - first, 1) + 1, float(first_centre + first * step), step
    )


def _period(
    source: Source, samples: xr.Dataset, labels: xr.Dataset, origin: str
) -> tuple[np.datetime64, float, Span]:
    centres = labels["time"].values
    step = spacing(centres)
    begin, end = edges_of(centres)[[0, -1]]
    known_from, known_until = known_span(labels)
    slack = _SLACK * step
    if period := source.period():
        start, stop = (np.datetime64(time.to_pydatetime(warn=False), "us") for time in period)
        if start < (begin - slack).astype("M8[us]") or stop > (end + slack).astype("M8[us]"):
            raise InputError(
                f"{origin}: source.time runs from {utc(start)} to {utc(stop)}, outside the "
                f"fields in {labels.attrs['origin']}, which run from {utc(begin)} to {utc(end)}. "
                "Narrow source.time, or compute the fields over a longer period."
            )
        refuse_samples(
            samples,
            known_from > start + slack,
            f"its field is unknown at {utc(start)}, where source.time in {origin} begins. Begin "
            f"at {utc(known_from.max())} or later, compute the field further back, or remove the "
            "row.",
        )
        refuse_samples(
            samples,
            known_until < stop - slack,
            f"its field is unknown at {utc(stop)}, where source.time in {origin} ends. End by "
            f"{utc(known_until.min())}, compute the field up to the sample's stop, or remove "
            "the row.",
        )
    else:
        start, stop = known_from.max(), min(known_until.min(), _latest_release(samples, labels))
        refuse_samples(
            samples,
            (known_until <= start) & (known_until < end),
            f"its field ends before {utc(start)}, where another's begins, and there is no time at "
            "which all are known. Compute the fields over a common period, or remove the row.",
        )
    stops = samples["stop"].values
    if (stops[samples["detected"].values] <= start).all():
        refuse_samples(
            samples,
            samples["detected"].values,
            f"this detection ends before {utc(start)}, the earliest release that source.time and "
            f"all the fields in {labels.attrs['origin']} allow. Check the times, or remove later "
            "samples.",
        )
    first = int(np.clip(np.floor((start - begin) / step + _SLACK), 0, centres.size - 1))
    count = max(int(np.ceil((stop - begin) / step - _SLACK)) - first, 1)
    steps = Span(first, count, float((begin + first * step - start) / HOUR), float(step / HOUR))
    return start.astype("M8[ns]"), float((stop - start) / HOUR), steps
