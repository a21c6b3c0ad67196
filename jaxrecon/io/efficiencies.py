"""A detector's efficiency, as points."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxrecon.io.errors import InputError, refuse_rows
from jaxrecon.io.spectrum_checks import TO_KEV
from jaxrecon.io.table_files import read_table, standard_names

_COLUMNS = {
    "energy": ("energy_kev", "kev", "e"),
    "efficiency": ("eff",),
    "uncertainty": (
        "error",
        "sd",
        "efficiency_sd",
        "efficiency_error",
        "efficiency_uncertainty",
        "eff_unc",
    ),
}
SPELLINGS = standard_names(_COLUMNS)
_MOST_POINTS = 10_000


def read_efficiency(path: Path) -> np.ndarray:
    table = read_table(path, "efficiency table", SPELLINGS, _MOST_POINTS).with_aliases(_COLUMNS)
    if missing := [column for column in _COLUMNS if column not in table.cells]:
        raise InputError(
            f"{path}: no {missing[0]} column. Give energy (keV), efficiency (a fraction) and "
            "uncertainty (its sd, which may be 0)."
        )
    table.check_note("energy", "[km]?ev", "Give keV.")
    table.check_note("efficiency", "%|fraction|absolute", "Give a fraction, or per cent.")
    table.check_note(
        "uncertainty", "%|absolute", "Give one sd, or that in per cent of the efficiency."
    )
    energy = table.numbers("energy") * TO_KEV[table.notes.get("energy", "keV").lower()]
    (value, in_percent), (sd, relative) = map(table.percentages, ("efficiency", "uncertainty"))
    table.refuse(
        in_percent & (sd > 0),
        "with the efficiency in per cent, its uncertainty could be in points or relative. Give the "
        "efficiency as a fraction.",
    )
    value = value / np.where(in_percent, 100, 1)
    return checked_efficiency(
        str(path), table.places, np.array([energy, value, np.where(relative, sd * value / 100, sd)])
    )


def checked_efficiency(origin: str, places: Sequence[str], points: np.ndarray) -> np.ndarray:
    """Rows of keV, efficiency and its sd, in order of energy."""
    energy, value, sd = points
    for bad, problem in (
        (~((energy > 0) & (energy < np.inf)), "the efficiency's energy must be positive."),
        (~((value > 0) & (value <= 1)), "the efficiency must be a fraction above 0, up to 1."),
        (
            ~((sd >= 0) & (sd < value)),
            "the efficiency's uncertainty must be its sd, from 0 up to itself.",
        ),
        (
            np.array([one in energy[:row] for row, one in enumerate(energy)]),
            "an earlier efficiency has this energy.",
        ),
    ):
        refuse_rows(origin, places, bad, f"{problem} Correct the row.")
    return points[:, np.argsort(energy)]
