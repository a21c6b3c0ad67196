"""What a spectrum file holds before it is checked, and the parts that its readers share."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.polynomial import Polynomial

from jaxrecon.io.errors import InputError

Lines = list[tuple[int, str]]  # Each with its number in the file.


@dataclass(frozen=True)
class Stored:
    counts: np.ndarray | None  # None for a list of events.
    channel: np.ndarray | None = None
    energy: np.ndarray | None = None  # Of the channels' centres or of the events, in keV.
    polynomial: Polynomial | None = None  # From `channel` to `energy`; may be a placeholder.
    row: np.ndarray | None = None  # For messages about a table.
    live_time: float = np.nan
    real_time: float = np.nan
    format: str = ""  # Where that bears on the analysis.
    warnings: list[str] = field(default_factory=list)
    scale_warnings: list[str] = field(default_factory=list)  # Moot once the scale is replaced.

    def calibrated(self) -> "Stored":
        """With the file's own energy scale, if it has a real one."""
        energy, warnings = self.energy, self.warnings + self.scale_warnings
        if self.polynomial is not None and self.channel is not None:
            if is_placeholder(self.polynomial):
                terms = " ".join(f"{term:g}" for term in self.polynomial.coef)
                warnings.append(
                    f"The stored calibration ({terms}) is no energy scale, and was ignored."
                )
            else:
                energy = self.polynomial(self.channel)
        return replace(self, energy=energy, warnings=warnings)

    def labelled(self) -> xr.DataArray:
        if self.counts is None:
            return xr.DataArray(self.energy, {"row": ("event", self.row)}, "event")
        axes = {"channel": self.channel, "energy": self.energy, "row": self.row}
        coords = {name: ("bin", axis) for name, axis in axes.items() if axis is not None}
        return xr.DataArray(self.counts, coords, "bin")


def is_placeholder(polynomial: Polynomial) -> bool:
    """Uncalibrated analysers store 0 0 0, or 0 1 0."""
    terms = polynomial.trim().coef
    return terms.size < 2 or terms.tolist() == [0, 1] or not np.isfinite(terms).all()


def fitted_scale(
    channel: np.ndarray, energy: np.ndarray, most: int
) -> tuple[Polynomial, list[str]]:
    """The least-squares polynomial, of degree `most` if points are left to test it, and doubts."""
    if (distinct := np.unique(channel).size) < 2:
        return Polynomial([0.0]), []
    polynomial = Polynomial.fit(channel, energy, min(most, max(1, distinct - 2))).convert()
    miss = np.abs(polynomial(channel) - energy)
    doubt = f"The scale fitted to the file's calibration points misses one by {miss.max():.2g} keV."
    return polynomial, [doubt] if (miss > 2 * np.abs(polynomial.deriv()(channel))).any() else []


def cut_off(path: Path, evidence: str) -> InputError:
    return InputError(f"{path}: the file is cut off ({evidence}). Copy or export it again.")


def numbered(text: str, padding: str | None = None) -> Lines:
    """The lines that are not blank, without `padding` (by default, white space) at their ends."""
    lines = enumerate(re.split(r"\r\n?|\n", text), 1)
    return [(number, line.strip(padding)) for number, line in lines if line.strip()]


def blocks(path: Path, text: str, heading: str, once: str) -> dict[str, Lines]:
    """The lines under each heading, by its group in lower case. That named `once` cannot recur."""
    found: dict[str, Lines] = {}
    current: Lines = []
    for number, line in numbered(text):
        if not (match := re.match(heading, line)):
            current.append((number, line))
        elif match[1].lower() == once and once in found:
            raise InputError(
                f"{path}, line {number}: a second spectrum. Save each in its own file."
            )
        else:
            current = found[match[1].lower()] = []
    return found


def numbers(path: Path, lines: Lines, least: int = 0, decimal_comma: bool = False) -> np.ndarray:
    """Every word as a number, of which there must be `least`."""
    values = []
    for number, line in lines:
        for word in line.split():
            try:
                values.append(float(word.replace(",", ".") if decimal_comma else word))
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: {word[:20]!r} is not a number such as 1234. "
                    "Correct it, or export the file again."
                ) from None
    if len(values) < least:
        place = f"line {lines[-1][0]}" if lines else "a block"
        raise cut_off(path, f"{place} ends after {len(values)} of {least} numbers")
    return np.array(values)


def rows(path: Path, lines: Lines, width: int) -> np.ndarray:
    """The first `width` numbers of each line."""
    table = [numbers(path, [line], width, decimal_comma=True)[:width] for line in lines]
    return np.reshape(table, (-1, width))


def check_length(path: Path, found: int, stated: float) -> None:
    evidence = f"it holds {found} channels where its header says {stated:.0f}"
    if found < stated:
        raise cut_off(path, evidence)
    if found != stated:
        raise InputError(f"{path}: {evidence}. Correct the header, or export the file again.")
