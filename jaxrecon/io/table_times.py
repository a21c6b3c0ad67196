"""Dates and times in a table's cells."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxrecon.io.errors import InputError
from jaxrecon.io.tables import Table
from jaxrecon.io.times import FIRST_YEAR, LAST_YEAR

_ADVICE = "Write the time as 2013-04-07T19:00Z."
_CLOCK, _TIME_OF_DAY = r"\d\d?:\d\d", r"\d:\d|\dT\d"


def with_clock(table: Table, column: str, prefix: str) -> Table:
    """Join a column of dates with that of their times of day, whose name begins with `prefix`."""
    names = [one for one in table.cells if re.fullmatch(f"{prefix}(time|clock)(_utc)?", str(one))]
    dates = table.filled(column).str.replace(r"[T ]00:00:00$", "", regex=True)
    if column not in table.cells or len(names) != 1 or dates.str.contains(_TIME_OF_DAY).any():
        return table
    _check_note(table, name := str(names[0]))
    clocks, notes = table.filled(name), dict(table.notes)
    joined = clocks.mask(clocks.str.match(_CLOCK) | (clocks == ""), dates + " " + clocks)
    notes.setdefault(column, notes.pop(name, ""))
    cells = table.cells.drop(columns=name).assign(**{column: joined})
    return replace(table, cells=cells, notes=notes)


def times_in(table: Table, column: str, siblings: Collection[str] = ()) -> np.ndarray:
    """Times in UTC, and NaT for blanks. `siblings` share the order of day and month."""
    cells = table.filled(column)
    _check_note(table, column)
    _refuse_loose_clocks(table, column)
    table.refuse(
        cells.str.contains(r":\d\d ?- ?(?:1[3-9]|2\d):?\d\d$"),  # No zone is so far west.
        f"{column} is {{}}, which is a range. {_ADVICE}",
        column,
    )
    iso = cells.str.match(r"(19|20)\d\d[-/.]?\d\d?[-/.]?\d") | (cells == "")
    times = pd.to_datetime(cells.where(iso, ""), format="ISO8601", utc=True, errors="coerce")
    other = times.isna() & (cells != "")
    if other.any():
        # Anything less would be completed from today's date, or have its year guessed.
        whole = cells.str.contains(r"(?<![\d.:])(?:19|20)\d\d(?![\d:])|\b\d+\.\d+\.\d{4}\b")
        whole &= cells.str.contains(
            r"\d+[-/.]\d+[-/.]\d+|\d.*[A-Za-z]{3}.*\d{4}|[A-Za-z]{3}.*\d\b.*\d{4}"
        )
        table.refuse(
            other & ~whole,
            f"{column} is {{}}, not a date with a four-digit year. {_ADVICE}",
            column,
        )
        zoned = cells.str.contains(r"\d ?(?!UTC$|GMT$|Z$|[AP]M$)[A-Z]{1,5}$|(?:UTC|GMT) ?[-+]")
        table.refuse(
            other & zoned, f"{column} is {{}}, whose time zone is unclear. {_ADVICE}", column
        )
        numeric = other & cells.str.match(r"\d\d?[-/.]\d\d?[-/.]\d{4}")
        day_first = numeric.any() and _day_first(table, column, numeric, siblings)
        for rows, flag in ((numeric, day_first), (other & ~numeric, False)):
            times[rows] = pd.to_datetime(
                cells[rows], format="mixed", dayfirst=bool(flag), utc=True, errors="coerce"
            )
    table.refuse(
        times.isna() & (cells != ""), f"{column} is {{}}, which is no time. {_ADVICE}", column
    )
    table.refuse(
        (times.dt.year < FIRST_YEAR) | (times.dt.year > LAST_YEAR),
        f"{column} is {{}}. Check its year.",
        column,
    )
    return times.dt.tz_localize(None).to_numpy("datetime64[ns]")


def _refuse_loose_clocks(table: Table, column: str) -> None:
    dates = table.filled(column)
    if (dates == "").all() or dates.str.contains(_TIME_OF_DAY).any():
        return
    for name in map(str, table.cells):
        if table.filled(name).str.match(_CLOCK).any():
            raise InputError(
                f"{table.origin}: {column} holds only dates, and {name} may hold their times of "
                f"day. Put both in {column}, or remove {name}."
            )


def _day_first(table: Table, column: str, rows: pd.Series, siblings: Collection[str]) -> bool:
    cells = pd.Series(np.concatenate([table.text(name) for name in {column, *siblings}]), dtype=str)
    parts = cells.str.extract(r"^(\d\d?)([-/.])(\d\d?)[-/.]\d{4}").dropna()
    if stated := re.match(r"(?i)(dd.mm|mm.dd).yy", table.notes.get(column, "")):
        day_first = stated[0][0] in "dD"
        month = table.filled(column).str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]")[int(day_first)]
        problem = f"{column} is {{}}, which is not {table.notes[column]}. {_ADVICE}"
        table.refuse(month.astype(float) > 12, problem, column)
        return day_first
    day_first = (parts[0].astype(int) > 12).any() or (parts[1] == ".").all()
    if day_first == (parts[2].astype(int) > 12).any():
        table.refuse(rows, f"{column} is {{}}: the day could be first or second. {_ADVICE}", column)
    return bool(day_first)


def _check_note(table: Table, column: str) -> None:
    allowed = r"(utc|gmt|iso ?(8601)?|yyyy|mm|dd(t(?=hh))?|hh|ss|z$|[\s,:/.-])*"
    table.check_note(column, allowed, "Remove the mark, and give UTC or an offset.")
