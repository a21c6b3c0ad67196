"""A spectrum together with how it was counted: a station's message, or a file and an efficiency."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import xarray as xr

from jaxrecon.io.axes import SECOND
from jaxrecon.io.efficiencies import checked_efficiency
from jaxrecon.io.errors import InputError, reading
from jaxrecon.io.sample_writer import is_written_table
from jaxrecon.io.spectrum import read_spectrum
from jaxrecon.io.spectrum_phd import BETA_GAMMA, is_beta_gamma, phd_blocks
from jaxrecon.io.spectrum_stored import Lines, rows
from jaxrecon.io.times import checked_time

MAX_SPECTRA = 10_000
_XENON_IN_AIR = 0.087  # cm^3 in each m^3.
_CLOCK_ERROR = 120  # Seconds by which a count may seem to start before its collection stops.
_NOT_A_TIME = np.datetime64("NaT", "ns")


@dataclass(frozen=True)
class Counting:
    """Times are in seconds. Without a volume there is no collection, and results are activities."""

    path: Path
    spectrum: xr.DataArray
    id: str
    live_time: float
    real_time: float
    efficiency: np.ndarray | None = None  # Rows of keV, efficiency and its sd.
    fwhm: list[float] | None = None  # a, b and c in FWHM^2 = a + bE + cE^2.
    station: str = ""
    start: np.datetime64 = _NOT_A_TIME
    stop: np.datetime64 = _NOT_A_TIME
    cooling: float = 0.0
    volume: float | None = None  # m^3 of air.
    volume_error: float = 0.0  # Relative.
    preliminary: bool = False


def spectrum_paths(given: Path | str | Sequence[Path | str], others: Sequence[Path]) -> list[Path]:
    """The files, and those in the folders, less `others` and our own tables among them."""
    paths = []
    for path in map(Path, [given] if isinstance(given, Path | str) else given):
        inside = sorted(one for one in path.glob("[!.]*") if one.is_file())
        inside = [one for one in inside if not is_written_table(one)]
        if path.is_dir() and not inside:
            raise InputError(f"{path}: the folder holds no files. Put the spectra in it.")
        paths += inside or [path]
    spared = {path.resolve() for path in others}
    # A blank that is the only spectrum is measured against itself.
    paths = [path for path in paths if path.resolve() not in spared] or paths
    if not 0 < len(paths) <= MAX_SPECTRA:
        raise InputError(f"{len(paths)} spectra are given. Give 1 to {MAX_SPECTRA}.")
    return paths


def read_counting(
    path: Path,
    *,
    calibration: list[float] | None = None,
    live_time: float | None = None,
    blank: bool = False,
) -> Counting:
    """Of a `blank`, only the counts and the live time are needed."""
    spectrum = read_spectrum(path, calibration)
    if "event" in spectrum.dims:
        raise InputError(f"{path}: these are single events. Give a spectrum of counts in channels.")
    is_message = spectrum.attrs.get("format") == "PHD"
    found = {}
    if is_message:
        with reading(path, "message"):
            text = path.read_text("utf-8-sig", "replace")
        if is_beta_gamma(found := phd_blocks(path, text)):
            raise InputError(f"{path}: {BETA_GAMMA} Give its results as a sample table.")
        kind = re.search(r"(?im)^ *DATA_TYPE +(\w+)", text)
        if not blank and kind and kind[1].upper() != "SAMPLEPHD":
            raise InputError(
                f"{path}: this is a {kind[1]} message, not a SAMPLEPHD. Leave it out, or give it "
                "as the blank."
            )
    live = spectrum.attrs.get("live_time") or live_time or 0.0
    if not live > 0:
        where = "#Acquisition is missing, or its" if is_message else "the file's"
        advice = "Correct the message." if is_message else "Give it in seconds, with --live-time."
        raise InputError(f"{path}: {where} live time is missing or zero. {advice}")
    real = spectrum.attrs.get("real_time") or (0.0 if is_message else live)
    if real < 0.999 * live:
        raise InputError(f"{path}: its real time of {real:g} s is below its live time. Correct it.")
    counting = Counting(
        path, spectrum, path.stem, live, max(real, live), fwhm=_resolution(path, found)
    )
    return _with_collection(counting, found) if is_message and not blank else counting


def _with_collection(counting: Counting, found: dict[str, Lines]) -> Counting:
    path = counting.path
    for block, least in (("Header", 2), ("Collection", 1)):
        if len(found.get(block.lower(), [])) < least:
            raise InputError(
                f"{path}: the block #{block} is missing or cut short. Give the whole message."
            )
    (_, names), (_, sample_id), *_ = found["header"]
    number, line = found["collection"][0]
    start, stop = (_time(path, number, line.split()[at : at + 2]) for at in (0, 2))
    volume, error = rows(path, [(number, " ".join(line.split()[4:]))], 1)[0, 0], 0.0
    if found.get("processing"):  # Only the xenon that was extracted counts.
        number, _ = found["processing"][0]
        xenon, sd = rows(path, found["processing"][:1], 2)[0]
        volume, error = xenon / _XENON_IN_AIR, abs(sd / xenon) if xenon else 0.0
    if not 0 < volume < np.inf:
        raise InputError(
            f"{path}, line {number}: the volume is {volume:g}. Give the sample's true one."
        )
    number, line = found["acquisition"][0]
    cooling = float((_time(path, number, line.split()[:2]) - stop) / SECOND)
    if stop <= start or cooling < -_CLOCK_ERROR:
        raise InputError(
            f"{path}: under #Collection and #Acquisition, the collection must stop after it "
            "starts, and before the counting starts. Correct the times."
        )
    efficiency = None
    if found.get("g_efficiency"):
        places = [f"line {number}" for number, _ in found["g_efficiency"]]
        efficiency = checked_efficiency(str(path), places, rows(path, found["g_efficiency"], 3).T)
    return replace(
        counting,
        id=sample_id,
        efficiency=efficiency,
        station=names.split()[0],
        start=start,
        stop=stop,
        cooling=max(cooling, 0),
        volume=float(volume),
        volume_error=float(error),
        preliminary="PREL" in names.upper().split(),
    )


def _time(path: Path, number: int, words: list[str]) -> np.datetime64:
    try:
        return checked_time(
            path, datetime.fromisoformat(" ".join(words).replace("/", "-").rstrip("Z"))
        )
    except ValueError:
        raise InputError(
            f"{path}, line {number}: {' '.join(words)!r} is not a time such as "
            "2008/12/23 00:04:48.0. Correct it."
        ) from None


def _resolution(path: Path, found: dict[str, Lines]) -> list[float] | None:
    energy, fwhm = rows(path, found.get("g_resolution", []), 2).T
    if np.unique(energy).size < 2 or not ((fwhm > 0) & np.isfinite(fwhm + energy)).all():
        return None
    line = np.polynomial.polynomial.polyfit(energy, fwhm**2, 1, w=fwhm**-2)
    return [float(max(line[0], 0.25 * fwhm.min() ** 2)), float(max(line[1], 0)), 0.0]


def final_readouts(countings: list[Counting]) -> tuple[list[Counting], list[str]]:
    """One for each sample: its full count, or else its longest preliminary one. Also remarks."""
    by_sample: dict[object, list[Counting]] = {}
    for one in countings:
        key = (one.station, one.stop) if one.volume else one.spectrum.attrs["sha256"]
        by_sample.setdefault(key, []).append(one)
    kept, remarks = [], []
    for group in by_sample.values():
        best, *others = sorted(group, key=lambda one: (one.preliminary, -one.live_time))
        for other in others:
            if other.preliminary:
                remarks.append(
                    f"{other.path} is an earlier read-out of {best.path}, and is left out."
                )
            elif other.spectrum.attrs["sha256"] != best.spectrum.attrs["sha256"]:
                raise InputError(
                    f"{best.path} and {other.path} are both full counts of the sample that stops "
                    f"at {best.stop.astype('M8[m]')} in {best.station}. Give one of them."
                )
        if best.preliminary:
            remarks.append(f"{best.path} is a preliminary read-out, and no full one was given.")
        kept.append(best)
    return kept, remarks
