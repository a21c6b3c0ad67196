"""The plain formats of multichannel analysers: SPE, CHN, TKA and Amptek's MCA.

SpecUtils would round their counts to float32, drop or blank end channels, and miss or invent
their calibrations.
"""

import re
import struct
from pathlib import Path

import numpy as np
from numpy.polynomial import Polynomial

from jaxrecon.io.spectrum_checks import TO_KEV
from jaxrecon.io.spectrum_stored import (
    Lines,
    Stored,
    blocks,
    check_length,
    cut_off,
    fitted_scale,
    is_placeholder,
    numbered,
    numbers,
    rows,
)


def read_spe(path: Path, text: str) -> Stored:
    """IAEA and ORTEC text. The polynomial gives the centre of the 0-based channel."""
    found = blocks(path, text, r"\$(\w+):", once="data")
    if not found.get("data"):
        raise cut_off(path, "there are no counts under $DATA")
    first, last = rows(path, found["data"][:1], 2)[0]
    counts = numbers(path, found["data"][1:])
    # Some programs write the number of channels in place of the last one.
    if not (first == 0 and last == counts.size and _is_power_of_two(counts.size)):
        check_length(path, counts.size, last - first + 1)
    live, real = rows(path, found["meas_tim"][:1], 2)[0] if found.get("meas_tim") else (0, 0)

    polynomial = _mca_cal(path, found["mca_cal"]) if "mca_cal" in found else None
    if "ener_fit" in found and (polynomial is None or is_placeholder(polynomial)):
        polynomial = _polynomial(path, found["ener_fit"], 2)
    warnings = []
    if list(found)[-1] in ("data", "mca_cal", "ener_fit") and text[-1] not in "\r\n\t V":
        warnings.append("The file stops without ending its line: its last number may be cut off.")
    unused = [name for name in ("deviation_pairs", "ener_table") if found.get(name)]
    return Stored(
        counts,
        int(first) + np.arange(counts.size),
        polynomial=polynomial,
        live_time=live,
        real_time=real,
        warnings=warnings,
        scale_warnings=[f"The file's ${name.upper()} was not applied." for name in unused],
    )


def _mca_cal(path: Path, lines: Lines) -> Polynomial:
    # The IAEA's test spectra write the number of terms as %2.
    size = numbers(path, [(number, line.lstrip("%")) for number, line in lines[:1]], 1)[0]
    return _polynomial(path, lines[1:], int(size))


def _polynomial(path: Path, lines: Lines, size: int) -> Polynomial:
    unit = re.search(r"(?i)\b[km]?ev\b", " ".join(line for _, line in lines))
    bare = [(number, re.sub(r"(?i)(^|\s)[a-z]+$", "", line)) for number, line in lines]
    terms = (
        numbers(path, bare, size, decimal_comma=True) * TO_KEV[unit[0].lower() if unit else "kev"]
    )
    return Polynomial(terms if terms.size else [0.0])


def read_chn(path: Path, data: bytes) -> Stored:
    """ORTEC binary: a 32-byte header, the counts, and a 512-byte trailer with the calibration."""
    if len(data) < 32:
        raise cut_off(path, "its header is incomplete")
    real, live, first, size = struct.unpack_from("<8xII12xHH", data)
    check_length(path, min(size, (len(data) - 32) // 4), size)
    counts = np.frombuffer(data, "<u4", size, 32).astype(float)
    polynomial, warnings = None, []
    if trailer := data[32 + 4 * size :]:
        if len(trailer) < 512:
            raise cut_off(path, f"its trailer has {len(trailer)} of 512 bytes")
        version, *terms = struct.unpack_from("<h2x3f", trailer)
        if version in (-101, -102):  # The older has no quadratic term.
            polynomial = Polynomial(terms if version == -102 else terms[:2])
    # Older analysers keep their clocks in the first two channels.
    for clock in np.flatnonzero(counts[:2] > 10 * (counts[2:10].max(initial=0) + 1)):
        warnings.append(f"Channel {clock} ({counts[clock]:.0f}) was taken for a clock and zeroed.")
        counts[clock] = 0
    return Stored(
        counts,
        first + np.arange(size),
        polynomial=polynomial,
        live_time=live / 50,
        real_time=real / 50,
        warnings=warnings,
    )


def read_tka(path: Path, text: str) -> Stored:
    """One number a line. Genie writes the live and real time in place of channels 0 and 1."""
    lines = numbered(text)
    if any(len(line.split()) > 1 for _, line in lines):
        raise ValueError("a TKA file has one number a line")
    live, real = numbers(path, lines[:2], 2, decimal_comma=True)
    counts = numbers(path, lines[2:])
    if not 0 < live <= real:
        raise ValueError("a TKA file starts with the live time and the real time")
    if not _is_power_of_two(counts.size):  # Other programs put the times before the channels.
        counts = np.r_[0, 0, counts]
    doubt = f"The file has {counts.size} channels, which is unusual: it may be cut off."
    warnings = [] if _is_power_of_two(counts.size) else [doubt]
    return Stored(counts, np.arange(counts.size), live_time=live, real_time=real, warnings=warnings)


def read_amptek(path: Path, text: str) -> Stored:
    """The calibration is pairs of 0-based channel and energy, under a label that is their unit."""
    found = blocks(path, text, r"<<(.+)>>", once="data")
    if not {"data", "end"} <= set(found):
        raise cut_off(path, "there is no <<END>> to its counts")
    counts = numbers(path, found["data"])
    times = {
        f"{name.lower()}_time": float(value.replace(",", "."))
        for name, value in re.findall(r"(LIVE|REAL)_TIME - ([\d.,]+)", text)
    }
    polynomial, doubts = None, []
    if lines := found.get("calibration"):
        channel, energy = rows(path, lines[1:], 2).T
        if scale := TO_KEV.get(re.split(r"\W+", lines[0][1].lower().strip(" )]"))[-1]):
            polynomial, doubts = fitted_scale(channel, energy * scale, most=1)
        else:
            doubts = [f"The stored calibration names no unit ({lines[0][1]}), and was ignored."]
    return Stored(
        counts,
        np.arange(counts.size),
        polynomial=polynomial,
        live_time=times.get("live_time", 0),
        real_time=times.get("real_time", 0),
        scale_warnings=doubts,
    )


def _is_power_of_two(size: int) -> bool:
    return size.bit_count() == 1
