"""What an IMS2.0 message says beside its spectrum: the collection and the detector."""

import re
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from jaxrecon.io.axes import SECOND
from jaxrecon.io.efficiencies import checked_efficiency
from jaxrecon.io.errors import InputError, reading
from jaxrecon.io.spectrum_phd import BETA_GAMMA, is_beta_gamma, phd_blocks
from jaxrecon.io.spectrum_stored import Lines, rows
from jaxrecon.io.times import checked_time

_XENON_IN_AIR = 0.087  # cm^3 in each m^3.
_CLOCK_ERROR = 120  # Seconds by which a count may seem to start before its collection stops.


def message_blocks(path: Path, *, blank: bool) -> dict[str, Lines]:
    with reading(path, "message"):
        text = path.read_text("utf-8-sig", "replace")
    if is_beta_gamma(found := phd_blocks(path, text)):
        raise InputError(f"{path}: {BETA_GAMMA} Give its results as a sample table.")
    kind = re.search(r"(?im)^ *DATA_TYPE +(\w+)", text)
    if not blank and kind and kind[1].upper() != "SAMPLEPHD":
        raise InputError(
            f"{path}: this is a {kind[1]} message, not a SAMPLEPHD. Leave it out, or give it as "
            "the blank."
        )
    return found


def collection(path: Path, found: dict[str, Lines]) -> dict[str, Any]:
    """As the fields of a `Counting`."""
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
    return {
        "id": sample_id,
        "efficiency": efficiency,
        "station": names.split()[0],
        "start": start,
        "stop": stop,
        "cooling": max(cooling, 0),
        "volume": float(volume),
        "volume_error": float(error),
        "preliminary": "PREL" in names.upper().split(),
    }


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


def stated_resolution(path: Path, found: dict[str, Lines]) -> list[float] | None:
    energy, fwhm = rows(path, found.get("g_resolution", []), 2).T
    if np.unique(energy).size < 2 or not ((fwhm > 0) & np.isfinite(fwhm + energy)).all():
        return None
    line = np.polynomial.polynomial.polyfit(energy, fwhm**2, 1, w=fwhm**-2)
    return [float(max(line[0], 0.25 * fwhm.min() ** 2)), float(max(line[1], 0)), 0.0]
