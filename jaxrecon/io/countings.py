"""A spectrum together with how it was counted: a station's message, or a file and an efficiency."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr

from jaxrecon.io.errors import InputError
from jaxrecon.io.sample_writer import is_written_table
from jaxrecon.io.spectrum import read_spectrum
from jaxrecon.io.station_messages import collection, message_blocks, stated_resolution
from jaxrecon.io.times import NOT_A_TIME

MAX_SPECTRA = 10_000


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
    start: np.datetime64 = NOT_A_TIME
    stop: np.datetime64 = NOT_A_TIME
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
    found = message_blocks(path, blank=blank) if is_message else {}
    live = spectrum.attrs.get("live_time") or live_time or 0.0
    if not live > 0:
        where = "#Acquisition is missing, or its" if is_message else "the file's"
        option = "--blank-live-time" if blank else "--live-time"
        advice = "Correct the message." if is_message else f"Give it in seconds, with {option}."
        raise InputError(f"{path}: {where} live time is missing or zero. {advice}")
    real = spectrum.attrs.get("real_time") or (0.0 if is_message else live)
    if real < 0.999 * live:
        raise InputError(f"{path}: its real time of {real:g} s is below its live time. Correct it.")
    counting = Counting(
        path, spectrum, path.stem, live, max(real, live), fwhm=stated_resolution(path, found)
    )
    return replace(counting, **collection(path, found)) if is_message and not blank else counting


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
