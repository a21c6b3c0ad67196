"""IMS2.0 pulse-height messages (PHD): blocks that open with #Name."""

import re
from pathlib import Path

import numpy as np

from jaxrecon.io.errors import InputError
from jaxrecon.io.spectrum_stored import (
    Lines,
    Stored,
    blocks,
    check_length,
    cut_off,
    fitted_scale,
    numbers,
    rows,
)

BETA_GAMMA = "The message is of a two-dimensional beta-gamma measurement, which is out of scope."


def phd_blocks(path: Path, text: str) -> dict[str, Lines]:
    """Every block, by its name in lower case."""
    found = blocks(path, text, r"(?i)(?:#|(?=STOP$))(\w+)", once="g_spectrum")
    if "stop" not in found and re.search(r"(?im)^ *BEGIN IMS", text):
        raise cut_off(path, "the message does not end with STOP")
    return found


def is_beta_gamma(found: dict[str, Lines]) -> bool:
    return bool({"histogram", "b_spectrum", "b_energy", "roi_limits"} & set(found))


def read_phd(path: Path, text: str) -> Stored:
    found = phd_blocks(path, text)
    remarks = [f"{BETA_GAMMA} Only its gamma spectrum is read."] * is_beta_gamma(found)
    if len(found.get("g_spectrum", [])) < 2:
        advice = BETA_GAMMA if remarks else "Give a message with a spectrum."
        raise InputError(f"{path}: no counts under #g_Spectrum. {advice}")
    counts, first_label = _counts(path, found["g_spectrum"])
    polynomial, doubts = None, []
    if "g_energy" in found:
        energy, label = rows(path, found["g_energy"], 2).T
        # Channels are numbered as the rows of counts are: from 1 as a rule, but sometimes from 0.
        polynomial, doubts = fitted_scale(label - first_label, energy, most=3)
    real, live = 0, 0
    for number, line in found.get("acquisition", [])[:1]:
        real, live = rows(path, [(number, " ".join(line.split()[2:]))], 2)[0]
    return Stored(
        counts,
        np.arange(counts.size),
        polynomial=polynomial,
        live_time=live,
        real_time=real,
        format="PHD",
        warnings=remarks,
        scale_warnings=doubts,
    )


def _counts(path: Path, lines: Lines) -> tuple[np.ndarray, float]:
    """The counts, and the number that the file gives to the first channel."""
    size = int(numbers(path, lines[:1], 1)[0])
    first_label = min(numbers(path, lines[1:2])[0], 1)
    counts = []
    for line in lines[1:]:
        label, *values = numbers(path, [line])
        if label != (expected := first_label + len(counts)):
            raise InputError(
                f"{path}, line {line[0]}: the row starts at channel {label:g}, not {expected:g}. "
                "Restore the missing counts, or remove the repeated ones."
            )
        counts += values
    if len(counts) < size + 5 and not any(counts[size:]):  # The last row may be padded.
        counts = counts[:size]
    check_length(path, len(counts), size)
    return np.array(counts), first_label
