"""One SRM file: a header line, then rows of latitude, longitude, step and concentration."""

import gzip
import shlex
import zlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from jaxrecon.io.errors import InputError, reading


@dataclass(frozen=True)
class SrmHeader:
    path: Path
    station: str
    stop: np.datetime64
    released: float
    num_steps: int
    step: np.timedelta64
    cell_size: tuple[float, float]  # Degrees of longitude and latitude.
    region: tuple[float, float, int, int] | None  # First longitude and latitude, and their counts.


def read_header(path: Path) -> SrmHeader:
    """The station's own coordinates are skipped: producers disagree on their order."""
    with reading(path, "SRM file", zlib.error, OverflowError), _open(path) as file:
        words = shlex.split(file.readline(1000).decode("utf-8-sig"))
        if len(words) not in (13, 17):
            raise InputError(
                f"{path}, row 1: {len(words)} fields, where an SRM header has 13 or 17. "
                "Point srs at SRM files or a sensitivity NetCDF file."
            )
        stop = datetime.strptime(words[4], "%Y%m%d") + timedelta(hours=float(words[5]))
        numbers = [float(word) for word in words[6:12] + words[13:]]
        released, hours, step, averaging, dx, dy = numbers[:6]
        if step < 0 or hours < 0:
            raise InputError(
                f"{path}, row 1: this is a forward run. Give the backward run of the sample."
            )
        sane = np.isfinite(numbers).all() and min(numbers[:6] + numbers[8:]) > 0
        if not (sane and step == averaging and 1 <= hours / step < 30_000 and min(dx, dy) >= 0.01):
            raise InputError(
                f"{path}, row 1: the amount, hours, step and cell size must be positive, and the "
                "averaging time must equal the step. Correct the header."
            )
        region = (
            (numbers[6], numbers[7], int(numbers[8]), int(numbers[9])) if len(words) == 17 else None
        )
        step_length = np.timedelta64(round(3600 * step), "s").astype("timedelta64[ns]")
        num_steps = int(np.ceil(hours / step - 1e-6))
        return SrmHeader(
            path,
            words[12],
            np.datetime64(stop, "ns"),
            released,
            num_steps,
            step_length,
            (dx, dy),
            region,
        )


def read_rows(path: Path, most: int | None = None) -> np.ndarray:
    """Latitudes, longitudes, steps and values, as an array of (4, row)."""
    with reading(path, "SRM file", zlib.error), _open(path) as file:
        file.readline()
        try:
            table = pd.read_csv(file, sep=r"\s+", header=None, usecols=range(4), nrows=most)
        except pd.errors.EmptyDataError:  # A header alone is a field of zeros.
            return np.zeros((4, 0))
    _refuse_cut_number(path)
    rows = np.array([pd.to_numeric(table[column], errors="coerce") for column in table], float)
    refuse_entries(
        path,
        ~np.isfinite(rows).all(0) | (rows[3] < 0) | (rows[2] % 1 != 0),
        "not a latitude, a longitude, a whole step and a value of zero or more. Correct the row.",
    )
    refuse_entries(
        path,
        rows[2] < 0,
        "a negative step marks a forward run. Give the backward run of the sample.",
    )
    return rows


def refuse_entries(path: Path, bad: np.ndarray, problem: str) -> None:
    if bad.any():
        raise InputError(f"{path}, row {bad.argmax() + 2}: {problem}")


def _refuse_cut_number(path: Path) -> None:
    """0.1E-12, cut short, is still a number. A gzip stream checks its own length."""
    if path.suffix.lower() != ".gz":
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - 300, 0))
            *_, before, last = file.read().lower().split(b"\n")
        exponents = [
            line.rpartition(b"e")[2].strip() if b"e" in line else b"" for line in (before, last)
        ]
        if last.strip() and b'"' not in before and len(exponents[1]) < len(exponents[0]):
            raise InputError(f"{path}: it ends in the middle of its last row. Copy the file again.")


def _open(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")
