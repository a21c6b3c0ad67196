"""The sections of a case file, as plain dataclasses that check themselves."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from jaxrecon.io.errors import require

type Bounds = tuple[float, float]
type Strength = Bounds | float | dict[str, Bounds | float]

_UNUSED_KEYS = {
    "instant": ("rate", "duration_h", "segments", "smoothing_h"),
    "constant": ("amount", "segments", "smoothing_h"),
    "profile": (),
}
_LIMITS = {
    "lon": (-360, 720),
    "lat": (-90, 90),
    "duration_h": (0, 1e6),
    "amount": (1e-25, 1e25),
    "rate": (1e-25, 1e25),
    "count": (1, 3),
    "segments": (2, 8),
    "smoothing_h": (1e-3, 1e6),
}


@dataclass(frozen=True)
class Source:
    """The release model and its prior. Bounds left out come from the fields and the samples.

    Each of the bounds is a pair, or one value if it is known.

    Attributes
    ----------
    release
        "instant", with an `amount` in Bq or kg; "constant", with a `rate` a second; or "profile",
        with either.
    lon, lat
        West to east and south to north. Across the dateline, write (170, 190) or (170, -170).
    time
        When the release starts and, if it lasts, by when it stops. UTC unless it has an offset.
    duration_h
        How long the release lasts, in hours.
    half_life
        In seconds. The samples' `nuclide` implies it. This, `amount` and `rate` may be given for
        each nuclide, by name.
    count
        How many sources there are, from 1 to 3.
    segments
        Of a profile at an unknown site. 3 if left out.
    smoothing_h
        How long the rate of a profile at a known site stays alike. A thirtieth of `time`, and at
        least a step, if left out.
    """

    release: str = "instant"
    lon: Bounds | float | None = None
    lat: Bounds | float | None = None
    time: tuple[datetime, datetime] | datetime | None = None
    duration_h: Bounds | float | None = None
    amount: Strength | None = None
    rate: Strength | None = None
    half_life: float | dict[str, float] | None = None
    count: tuple[int, int] | int = 1
    segments: int | None = None
    smoothing_h: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "release", self.release.lower())
        require(
            self.release in _UNUSED_KEYS,
            f'release is {self.release!r}. Write "instant", "constant" or "profile".',
        )
        for name in _UNUSED_KEYS[self.release]:
            require(
                getattr(self, name) is None,
                f'{name} does not go with release = "{self.release}". An instant release has an '
                "amount, a constant one has a rate and a duration_h, and only a profile has "
                "segments or smoothing_h.",
            )
        require(self.amount is None or self.rate is None, "give an amount or a rate, not both.")
        for name, (least, most) in _LIMITS.items():
            for value in _each(getattr(self, name)):
                bounds = _as_bounds(name, value)
                require(
                    all(least <= end <= most for end in bounds),
                    f"{name} is {value}. Keep it from {least:g} to {most:g}.",
                )
                require(bounds[0] <= bounds[1], f"{name} is {value}. Put the lower bound first.")
        west, east = self.bounds("lon") or (0, 0)
        require(east - west <= 360, f"lon is {self.lon}. Keep it within 360 degrees.")
        require(self.bounds("duration_h") != (0, 0), 'duration_h is 0. Write release = "instant".')
        if period := self.period():
            require(
                period[0] < period[1] or (period[0] == period[1] and self.release == "instant"),
                f"time runs from {period[0]} to {period[1]}. Give a start and a later stop.",
            )
        require(
            all(seconds > 0 for seconds in _each(self.half_life)),
            "half_life must be a positive number of seconds.",
        )

    def bounds(self, name: str) -> Bounds | None:
        return None if (value := getattr(self, name)) is None else _as_bounds(name, value)

    @property
    def counts(self) -> range:
        fewest, most = _pair(self.count)
        return range(int(fewest), int(most) + 1)

    def period(self) -> tuple[pd.Timestamp, pd.Timestamp] | None:
        """`time`, in UTC without a zone."""
        if self.time is None:
            return None
        first, last = map(in_utc, _pair(self.time))
        return first, last


@dataclass(frozen=True)
class Event:
    """A seismic or infrasound origin that the release came from: an ellipse, a time, or both.

    Attributes
    ----------
    semi_major_km, semi_minor_km, strike, confidence
        The error ellipse round `lon` and `lat`, and the probability that it holds. `strike` is the
        major axis in degrees east of north. Without the minor axis, it is a circle.
    time
        The release starts no earlier.
    """

    lon: float | None = None
    lat: float | None = None
    semi_major_km: float | None = None
    semi_minor_km: float | None = None
    strike: float | None = None
    confidence: float = 0.9
    time: datetime | None = None

    def __post_init__(self) -> None:
        major, minor = self.semi_major_km, self.semi_minor_km
        ellipse = [self.lon, self.lat, major, minor, self.strike]
        if self.time is not None and ellipse == [None] * 5:
            return
        require(
            self.lon is not None and self.lat is not None and major is not None,
            "an event needs lon, lat and semi_major_km, or only a time.",
        )
        assert major is not None
        require(
            0.1 <= (major if minor is None else minor) <= major <= 5000,
            "keep the semi-axes from 0.1 to 5000 km, with semi_major_km the longer.",
        )
        require(
            minor in (None, major) or (self.strike is not None and math.isfinite(self.strike)),
            "the ellipse has no strike. Give its major axis, in degrees east of north.",
        )
        require(0 < self.confidence < 1, f"confidence is {self.confidence}. Give one such as 0.9.")


@dataclass(frozen=True)
class Classical:
    """The field of regard, possible source region, cost function and MAP source.

    Attributes
    ----------
    amount
        The release that a field of regard must show. The prior's largest if left out.
    regularisation
        lambda of Eq. 2, as a share of the mean over the samples of their fields' squared norms.
    """

    amount: float | None = None
    regularisation: float = 1e-3

    def __post_init__(self) -> None:
        require(self.amount is None or 0 < self.amount <= 1e25, "amount must be from 0 to 1e25.")
        require(
            1e-4 <= self.regularisation <= 1e3,
            f"regularisation is {self.regularisation}. Keep it from 1e-4 to 1000.",
        )


@dataclass(frozen=True)
class Likelihood:
    """How the samples may differ from a source's predictions.

    Attributes
    ----------
    model_error
        A number selects the paper's likelihood, with s^2 = uncertainty^2 + (model_error x value)^2.
        None selects the default, which infers the size of the transport model's error.
    p_h1
        The probability that the source bears on a sample at all (Eq. 20).
    """

    model_error: float | None = None
    p_h1: float = 1.0

    def __post_init__(self) -> None:
        require(
            0 <= (self.model_error or 0) < math.inf,
            "model_error must be a fraction, such as 0.5, or 0.",
        )
        require(0 <= self.p_h1 <= 1, f"p_h1 is {self.p_h1}. Keep it from 0 to 1.")


@dataclass(frozen=True)
class Sampler:
    """The annealing's settings.

    Attributes
    ----------
    error_target
        The largest acceptable standard error of ln Z, for `auto`.
    num_stages
        Holds `auto` to so many annealing stages. Left out, the pilot chooses.
    reference_blur
        Widens the reference that `auto` fits by this factor, which leaves the work to the moves.
    num_chains
        For `published`.
    num_moves
        MT-DREAM(ZS) moves at each stage: by default 1 for `published`, and more for `auto`.
    r_hat_limit
        Switches on the paper's stopping rule, for `published`.
    """

    error_target: float = 0.03
    num_stages: int | None = None
    reference_blur: float = 1.0
    num_chains: int = 2000
    num_moves: int | None = None
    r_hat_limit: float | None = None

    def __post_init__(self) -> None:
        limits = {
            "error_target": (0.001, 1),
            "num_stages": (1, 1000),
            "reference_blur": (1, 1000),
            "num_chains": (8, 1_000_000),
            "num_moves": (1, 1000),
            "r_hat_limit": (1.001, 10),
        }
        for name, (least, most) in limits.items():
            value = getattr(self, name)
            require(
                value is None or least <= value <= most,
                f"{name} is {value}. Keep it from {least} to {most}.",
            )


def in_utc(time: datetime) -> pd.Timestamp:
    return pd.to_datetime(time, utc=True).tz_convert(UTC).tz_localize(None)


def _each(value: Any) -> list:
    """A key's values: none, one, or one for each nuclide."""
    return list(value.values()) if isinstance(value, dict) else [value] * (value is not None)


def _as_bounds(name: str, value: object) -> Bounds:
    low, high = map(float, _pair(value))
    if name == "lon" and high < low:
        high = low + ((high - low) % 360 or 360)
    return low, high


def _pair(value: object) -> tuple:
    pair = tuple(value) if pd.api.types.is_list_like(value) else (value, value)  # pyright: ignore[reportArgumentType]
    require(
        len(pair) == 2, f"{value} is not a pair of bounds. Give two values, or one that is known."
    )
    return pair
