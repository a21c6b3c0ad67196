"""One SRM file: a header line, then rows of latitude, longitude, step and concentration."""

import io
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from isal import igzip, isal_zlib

from jaxrecon.io.axes import check_sizes
from jaxrecon.io.errors import InputError, reading
from jaxrecon.io.times import checked_time

MAX_TEXT_BYTES = 2_000_000_000
MAX_INFLATION = 100  # Real files shrink 3 to 10 times.
_GZIP_ERROR: Any = isal_zlib.error
_FIRST_BYTES, _BLOCK_BYTES, _LONGEST_ROW = 2**19, 2**22, 1000


@dataclass(frozen=True)
class SrmHeader:
    path: Path
    station: str
    place: tuple[float, float]  # Producers disagree on which is the longitude.
    start: np.datetime64  # NaT if it cannot be the collection's.
    stop: np.datetime64
    released: float
    num_steps: int
    step: np.timedelta64
    cell_size: tuple[float, float]  # Degrees of longitude and latitude.
    region: tuple[float, float, int, int] | None  # First longitude and latitude, and their counts.


class Rows(NamedTuple):
    path: Path
    first: int  # The first one's number in the file.
    lat: np.ndarray
    lon: np.ndarray
    step: np.ndarray
    value: np.ndarray

    def refuse(self, bad: np.ndarray, problem: str) -> None:
        if bad.any():
            raise InputError(f"{self.path}, row {self.first + bad.argmax()}: {problem}")


def read_header(path: Path) -> SrmHeader:
    with reading(path, "SRM file", _GZIP_ERROR, OverflowError), _open(path) as file:
        _check_size(path, 0)
        words = shlex.split(_header_line(file)[1].decode("utf-8-sig", errors="replace"))
        if len(words) not in (13, 17):
            raise InputError(
                f"{path}, row 1: {len(words)} fields, where an SRM header has 13 or 17. Point srs "
                "at SRM files, HYSPLIT or FLEXPART output, or a sensitivity NetCDF file."
            )
        if not all(0 <= float(words[at]) <= 24 for at in (3, 5)):
            raise InputError(
                f"{path}, row 1: its hours are {words[3]} and {words[5]}. Give 0 to 24."
            )
        start, stop = (
            datetime.strptime(words[at], "%Y%m%d") + timedelta(hours=float(words[at + 1]))
            for at in (2, 4)
        )
        numbers = [float(word) for word in words[6:12] + words[13:]]
        released, hours, step, averaging, dx, dy = numbers[:6]
        if step < 0 or hours < 0:
            raise InputError(
                f"{path}, row 1: this is a forward run. Give the backward run of the sample."
            )
        sane = np.isfinite(numbers).all() and min(numbers[:6] + numbers[8:]) > 0
        if not (sane and step == averaging and hours >= step > 0.01 and max(dx, dy) <= 90):
            raise InputError(
                f"{path}, row 1: the amount, hours, step and cell size must be positive, and the "
                "averaging time must equal the step. Correct the header."
            )
        region = (
            (numbers[6], numbers[7], int(numbers[8]), int(numbers[9])) if len(words) == 17 else None
        )
        num_cells = numbers[8] * numbers[9] if region else 360 / dx * 180 / dy
        check_sizes(f"{path}, row 1", cells=num_cells, steps=hours / step)
        checked_time(path, stop - timedelta(hours=hours))
        plausible = timedelta(0) < stop - start < timedelta(days=62)
        return SrmHeader(
            path,
            words[12],
            (float(words[0]), float(words[1])),
            np.datetime64(start if plausible else "NaT", "ns"),
            checked_time(path, stop),
            released,
            int(np.ceil(hours / step - 1e-4)),
            np.timedelta64(round(3600 * step), "s").astype("timedelta64[ns]"),
            (dx, dy),
            region,
        )


def read_rows(path: Path) -> Iterator[Rows]:
    """In blocks, the first of them small, so that a bad file is refused before it is all read."""
    with reading(path, "SRM file", _GZIP_ERROR), _open(path) as file:
        number, size, tail = _header_line(file)[0] + 1, _FIRST_BYTES, b""
        while text := file.read(size) + (rest := file.readline(_LONGEST_ROW)):
            _check_size(path, file.tell())
            if len(rest) == _LONGEST_ROW:
                raise InputError(f"{path}: a row has over {_LONGEST_ROW} characters. Correct it.")
            _refuse_cut_number(path, tail := tail[-300:] + text[-300:])
            if not text.isspace():
                yield (rows := _parsed(path, number, text))
                number += rows.value.size
            size = _BLOCK_BYTES


def _parsed(path: Path, number: int, text: bytes) -> Rows:
    table = pd.read_csv(
        io.BytesIO(text), sep=r"\s+", header=None, usecols=range(4), low_memory=False, quoting=3
    )
    columns = [np.asarray(pd.to_numeric(table[name], errors="coerce"), float) for name in table]
    rows = Rows(path, number, *columns)
    usable = (abs(rows.lat) < 1e3) & (abs(rows.lon) < 1e3) & (abs(rows.step) < 1e9)
    rows.refuse(
        ~(usable & (rows.value >= 0) & (rows.value < np.inf) & (np.floor(rows.step) == rows.step)),
        "not a latitude, a longitude, a whole step and a value of zero or more. Correct the row.",
    )
    rows.refuse(
        rows.step < 0, "a negative step marks a forward run. Give the backward run of the sample."
    )
    return rows


def _check_size(path: Path, inflated: int) -> None:
    stored = path.stat().st_size
    if max(stored, inflated) > MAX_TEXT_BYTES or inflated > MAX_INFLATION * stored + _BLOCK_BYTES:
        raise InputError(
            f"{path}: an SRM file may hold at most {MAX_TEXT_BYTES // 10**9} GB of text, and "
            f"inflate at most {MAX_INFLATION} times. Write it on a coarser grid, or copy it again."
        )


def _refuse_cut_number(path: Path, tail: bytes) -> None:
    """0.1E-12, cut short, is still a number."""
    before, last = [b"", *tail.lower().split(b"\n")][-2:]
    digits = [line.rpartition(b"e")[2].strip() if b"e" in line else b"" for line in (before, last)]
    if last.strip() and len(digits[1]) < len(digits[0]):
        raise InputError(f"{path}: it ends in the middle of its last row. Copy the file again.")


def _header_line(file: Any) -> tuple[int, bytes]:
    """The first line that is not empty, and its number."""
    lines = ((number, file.readline(_LONGEST_ROW)) for number in range(1, 100))
    return next(((number, line) for number, line in lines if line.strip()), (1, b""))


def _open(path: Path) -> Any:
    return igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")
