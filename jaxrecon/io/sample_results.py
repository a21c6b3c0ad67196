"""What the rows of a sample table say was measured, and in which unit."""

import numpy as np
import pandas as pd

from jaxrecon.io.errors import InputError, Unstated
from jaxrecon.io.tables import Table
from jaxrecon.io.units import Unit, concentration_unit

CONCENTRATIONS = ("value", "uncertainty", "threshold", "background_mean")
_ADVICE = "Write one such as mBq/m3, uBq/m3, Bq/m3 or ng/m3."


def results_in(table: Table, default_unit: str | None) -> tuple[dict[str, np.ndarray], Unit]:
    """The columns of results, in the unit of the first detection."""
    units = _row_units(table, default_unit)
    factors, scales = np.array([unit.factor for unit in units]), {}
    for name in CONCENTRATIONS:
        own = concentration_unit(table.notes.get(name, ""))
        if own is None or own.amount != units[0].amount:
            allowed = "%|1 ?(σ|sd|sigma)|k ?= ?1" if name == "uncertainty" else ""  # noqa: RUF001
            table.check_note(name, allowed, "Put only the values' kind of unit in the brackets.")
        scales[name] = factors / own.factor if own else np.ones(factors.size)
    detected, columns = _measurements(table, scales)
    common = units[detected.argmax()]
    table.refuse(
        [unit.amount != common.amount for unit in units],
        f"the unit is {{}}, but others are in {common.name}. Use activities or masses, not both.",
        "unit",
    )
    sigma = table.numbers("background_sigma")
    table.refuse(sigma <= 0, "background_sigma is {}. Make it positive.", "background_sigma")
    columns = {name: values * (common.factor / factors) for name, values in columns.items()}
    return {"detected": detected, "background_sigma": sigma} | columns, common


def _row_units(table: Table, default: str | None) -> list[Unit]:
    """From the unit column, else from the heading of the values, else `default`."""
    if default is not None and concentration_unit(default) is None:
        raise InputError(
            f"{table.origin}: the unit given for it, {default!r}, is unknown. {_ADVICE}"
        )
    heading = concentration_unit(table.notes.get("value", ""))
    fallback = heading or concentration_unit(default or "")
    if "unit" not in table.cells and fallback is None:
        raise Unstated(
            f"{table.origin}: no unit column. Add one, with a unit such as mBq/m3, or write "
            'unit = "mBq/m3" at the top of the case file.',
            "unit",
            "Bq/m3",
        )
    texts = table.text("unit")
    known = {text: concentration_unit(text) if text else fallback for text in set(texts)}
    units = [known[text] for text in texts]
    table.refuse(
        [unit is None for unit in units], f"the unit is {{}}, which is unknown. {_ADVICE}", "unit"
    )
    table.refuse(
        [heading not in (None, unit) for unit in units],
        "the unit is {}, but the heading of the values gives another. Correct one.",
        "unit",
    )
    return [unit for unit in units if unit is not None]


def _measurements(
    table: Table, scales: dict[str, np.ndarray]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    text = pd.Series(table.text("value"), dtype=str)
    below = text.str.match("[<≤]").to_numpy()
    limit = text.str.replace(r"^(?:<=?|≤)\s*(?:[A-Za-z]+$)?", "", regex=True).to_numpy(object)
    columns = {name: table.numbers(name) for name in ("threshold", "background_mean")}
    columns["value"] = table.numbers("value", limit)
    columns["uncertainty"], relative = table.percentages("uncertainty")
    scales["uncertainty"] = np.where(relative, abs(columns["value"]) / 100, scales["uncertainty"])
    columns = {name: columns[name] * scales[name] for name in CONCENTRATIONS}
    columns["threshold"] = np.where(
        below, np.fmax(columns["value"], columns["threshold"]), columns["threshold"]
    )
    value = columns["value"] = np.where(below, np.nan, columns["value"])
    threshold = columns["threshold"]

    stated = table.flags("detected")
    table.refuse(
        below & (stated == 1), "a detection has the value {}. Correct detected or value.", "value"
    )
    # A net result may be a little below zero. One without an error is a code for a missing one.
    nothing = (value == 0) | ((value > -threshold) & (columns["uncertainty"] > 0))
    table.refuse(
        np.isnan(stated) & ~below & ~(value > 0) & ~(nothing & (threshold > 0)),
        "neither a detection nor a non-detection. Set detected, or remove a missing sample's row.",
    )
    detected = np.where(np.isnan(stated), ~below & ~(value < threshold), stated == 1)
    table.refuse(
        detected & ~(value > 0),
        "a detection has the value {}. Give a positive number, or set detected to false.",
        "value",
    )
    table.refuse(~detected & np.isnan(threshold), "a non-detection has no threshold. Give one.")
    table.refuse(threshold <= 0, "the threshold is {}. Make it positive.", "threshold")
    for name in ("uncertainty", "background_mean"):
        table.refuse(columns[name] < 0, f"{name} is {{}}. It cannot be negative.", name)
    if not detected.any():
        raise InputError(
            f"{table.origin}: none of its {detected.size} rows is a detection, so there is no "
            "source to locate. Add at least one row with detected = true and a value."
        )
    return detected, columns
