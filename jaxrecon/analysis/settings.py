"""The sections of a case file, as plain dataclasses that check themselves."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeAlias

import pandas as pd

from jaxrecon.io.errors import InputError

Bounds: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Source:
    """The release model and its prior. Bounds left out come from the fields and the samples.

    Each of the bounds is a pair, or one value if it is known.

    Attributes
    ----------
    release
        "instant", with an `amount` in Bq or kg, or "constant", with a `rate` a second.
    lon, lat
        West to east and south to north. Across the dateline, write (170, 190) or (170, -170).
    time
        When the release starts and, if constant, by when it stops. UTC unless it has an offset.
    duration_h
        How long a constant release lasts, in hours.
    half_life
        In seconds. The samples' `nuclide` implies it.
    """

    release: str = "instant"
    lon: Bounds | float | None = None
    lat: Bounds | float | None = None
    time: tuple[datetime, datetime] | datetime | None = None
    duration_h: Bounds | float | None = None
    amount: Bounds | float | None = None
    rate: Bounds | float | None = None
    half_life: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "release", self.release.lower())
        require(
            self.release in ("instant", "constant"),
            f'release is {self.release!r}. Write "instant" or "constant".',
        )
        unused = ("rate", "duration_h") if self.release == "instant" else ("amount",)
        for name in unused:
            require(
                getattr(self, name) is None,
                f'{name} does not go with release = "{self.release}". An instant release has an '
                "amount, and a constant one has a rate and a duration_h.",
            )
        limits = {"lon": (-360, 720), "lat": (-90, 90), "duration_h": (0, 1e6)}
        for name, (least, most) in (
            limits | dict.fromkeys(["amount", "rate"], (1e-25, 1e25))
        ).items():
            if bounds := self.bounds(name):
                require(
                    all(least <= end <= most for end in bounds),
                    f"{name} is {getattr(self, name)}. Keep it from {least:g} to {most:g}.",
                )
                require(
                    bounds[0] <= bounds[1],
                    f"{name} is {getattr(self, name)}. Put the lower bound first.",
                )
        west, east = self.bounds("lon") or (0, 0)
        require(east - west <= 360, f"lon is {self.lon}. Keep it within 360 degrees.")
        require(self.bounds("duration_h") != (0, 0), 'duration_h is 0. Write release = "instant".')
        if period := self.period():
            require(
                period[0] < period[1] or (period[0] == period[1] and self.release == "instant"),
                f"time runs from {period[0]} to {period[1]}. Give a start and a later stop.",
            )
        require(
            self.half_life is None or self.half_life > 0,
            "half_life must be a positive number of seconds.",
        )

    def bounds(self, name: str) -> Bounds | None:
        if (value := getattr(self, name)) is None:
            return None
        low, high = map(float, _pair(value))
        if name == "lon" and high < low:
            high = low + ((high - low) % 360 or 360)
        return low, high

    def period(self) -> tuple[pd.Timestamp, pd.Timestamp] | None:
        """`time`, in UTC without a zone."""
        if self.time is None:
            return None
        first, last = (
            pd.to_datetime(end, utc=True).tz_convert(UTC).tz_localize(None)
            for end in _pair(self.time)
        )
        return first, last


@dataclass(frozen=True)
class Likelihood:
    """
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
    """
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


def _pair(value: object) -> tuple:
    pair = tuple(value) if pd.api.types.is_list_like(value) else (value, value)  # pyright: ignore[reportArgumentType]
    require(
        len(pair) == 2, f"{value} is not a pair of bounds. Give two values, or one that is known."
    )
    return pair


def require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)
