"""A table's cells as people type them, and their values."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from jaxrecon.io.errors import InputError, refuse_rows
from jaxrecon.io.times import FIRST_YEAR, LAST_YEAR

_GUARD = r"^'(?=[=+\-@])"  # Keeps a spreadsheet from running a text.
_TRUTH = dict.fromkeys(["true", "yes", "y", "t", "1", "1.0"], 1.0)
_TRUTH |= dict.fromkeys(["false", "no", "n", "f", "0", "0.0"], 0.0)
_BLANKS = ["", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>"]


@dataclass(frozen=True)
class Table:
    """Cells as text, under lower-case column names. An absent column reads as blank."""

    origin: str
    cells: pd.DataFrame
    places: list[str]  # How a message names each row.
    decimal_comma: bool = False  # Whether the table may use one.
    optional: bool = True  # Whether advice may be to leave a cell empty.
    notes: Mapping[str, str] = field(default_factory=dict)  # In brackets after a column's name.

    @staticmethod
    def of(frame: pd.DataFrame, origin: str) -> "Table":
        cells = frame.astype(object).where(frame.notna(), "").map(str).reset_index(drop=True)
        cells.columns, notes = column_names(map(str, frame.columns))
        return Table(origin, cells, [f"row {row + 1}" for row in range(len(frame))], notes=notes)

    def with_aliases(self, aliases: Mapping[str, Collection[str]]) -> "Table":
        """Each absent column is the first of its other spellings that is there."""
        renamed = {}
        for column, others in aliases.items():
            if column not in self.cells and (given := [one for one in others if one in self.cells]):
                renamed[given[0]] = column
        notes = {renamed.get(name, name): note for name, note in self.notes.items()}
        return replace(self, cells=self.cells.rename(columns=renamed), notes=notes)

    def check_note(self, column: str, allowed: str, remedy: str) -> None:
        """A note that is not understood may change what the column means."""
        if not re.fullmatch(f"(?i)|{allowed}", note := self.notes.get(column, "")):
            raise InputError(f"{self.origin}: the column {column} is marked {note!r}. {remedy}")

    def check_time_note(self, column: str) -> None:
        allowed = r"(utc|gmt|iso ?(8601)?|yyyy|mm|dd(t(?=hh))?|hh|ss|z$|[\s,:/.-])*"
        self.check_note(column, allowed, "Remove the mark, and give UTC or an offset.")

    def percentages(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """The numbers, and which of them the cell or the heading marks as per cent."""
        cells = self.filled(column)
        marked = cells.str.endswith("%").to_numpy(bool) | (self.notes.get(column) == "%")
        return self.numbers(column, cells.str.rstrip("% ").to_numpy(object)), marked

    def position(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns lon and lat, in degrees."""
        for column, side in (("lon", "east"), ("lat", "north")):
            allowed = rf"(dec(imal)?|dd|deg(rees?)?|wgs ?84|{side}|{side[0]}|[°\s_.,])*"
            self.check_note(column, allowed, f"Give decimal degrees {side}, and remove the mark.")
        lon, lat = self.numbers("lon"), self.numbers("lat")
        self.refuse(np.abs(lat) > 90, "lat is {}. Are lon and lat swapped?", "lat")
        return lon, lat

    def refuse(self, bad: Iterable[bool], problem: str, column: str | None = None) -> None:
        """Raise for the first bad row, if any. `{}` in `problem` is its cell in `column`."""
        bad = np.asarray(bad)
        if column and bad.any():
            problem = problem.format(repr(self.text(column)[bad.argmax()]))
        refuse_rows(self.origin, self.places, bad, problem)

    def text(self, column: str) -> np.ndarray:
        if column not in self.cells:
            return np.full(len(self.cells), "", object)
        return self.cells[column].str.strip().str.replace(_GUARD, "", regex=True).to_numpy(object)

    def numbers(self, column: str, text: np.ndarray | None = None) -> np.ndarray:
        """Finite numbers, and NaN for blanks."""
        cells = self.filled(column, text)
        cells = cells.str.replace("\N{MINUS SIGN}", "-")
        if self.decimal_comma:
            self._refuse_grouped_digits(cells, column)
            cells = cells.str.replace(",", ".")
        values = np.asarray(pd.to_numeric(cells, errors="coerce"), float)
        self.refuse(
            (cells != "") & ~np.isfinite(values),
            f"{column} is {{}}. Write a finite number such as 1234.5"
            + (", or leave the cell empty." if self.optional else "."),
            column,
        )
        return values

    def flags(self, column: str) -> np.ndarray:
        """1 for yes, 0 for no and NaN for blanks."""
        cells = self.filled(column).str.lower()
        values = cells.map(_TRUTH).to_numpy(float)
        self.refuse(
            (cells != "") & np.isnan(values), f"{column} is {{}}. Write true or false.", column
        )
        return values

    def times(self, column: str, siblings: Collection[str] = ()) -> np.ndarray:
        """Times in UTC, and NaT for blanks. `siblings` share the order of day and month."""
        cells = self.filled(column)
        advice = "Write the time as 2013-04-07T19:00Z."
        self.check_time_note(column)
        iso = cells.str.match(r"(19|20)\d\d[-/.]?\d\d?[-/.]?\d") | (cells == "")
        times = pd.to_datetime(cells.where(iso, ""), format="ISO8601", utc=True, errors="coerce")
        other = times.isna() & (cells != "")
        if other.any():
            # Anything less would be completed from today's date, or have its year guessed.
            whole = cells.str.contains(r"(?<![\d.:])(?:19|20)\d\d(?![\d:])|\b\d+\.\d+\.\d{4}\b")
            whole &= cells.str.contains(
                r"\d+[-/.]\d+[-/.]\d+|\d.*[A-Za-z]{3}.*\d{4}|[A-Za-z]{3}.*\d\b.*\d{4}"
            )
            self.refuse(
                other & ~whole,
                f"{column} is {{}}, not a date with a four-digit year. {advice}",
                column,
            )
            zoned = cells.str.contains(r"\d ?(?!UTC$|GMT$|Z$|[AP]M$)[A-Z]{1,5}$|(?:UTC|GMT) ?[-+]")
            self.refuse(
                other & zoned, f"{column} is {{}}, whose time zone is unclear. {advice}", column
            )
            numeric = other & cells.str.match(r"\d\d?[-/.]\d\d?[-/.]\d{4}")
            day_first = numeric.any() and self._day_first(column, numeric, siblings, advice)
            for rows, flag in ((numeric, day_first), (other & ~numeric, False)):
                times[rows] = pd.to_datetime(
                    cells[rows], format="mixed", dayfirst=bool(flag), utc=True, errors="coerce"
                )
        self.refuse(
            times.isna() & (cells != ""), f"{column} is {{}}, which is no time. {advice}", column
        )
        self.refuse(
            (times.dt.year < FIRST_YEAR) | (times.dt.year > LAST_YEAR),
            f"{column} is {{}}. Check its year.",
            column,
        )
        return times.dt.tz_localize(None).to_numpy("datetime64[ns]")

    def _day_first(
        self, column: str, rows: pd.Series, siblings: Collection[str], advice: str
    ) -> bool:
        cells = pd.Series(
            np.concatenate([self.text(name) for name in {column, *siblings}]), dtype=str
        )
        parts = cells.str.extract(r"^(\d\d?)([-/.])(\d\d?)[-/.]\d{4}").dropna()
        if stated := re.match(r"(?i)(dd.mm|mm.dd).yy", self.notes.get(column, "")):
            day_first = stated[0][0] in "dD"
            month = self.filled(column).str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]")[int(day_first)]
            problem = f"{column} is {{}}, which is not {self.notes[column]}. {advice}"
            self.refuse(month.astype(float) > 12, problem, column)
            return day_first
        day_first = (parts[0].astype(int) > 12).any() or (parts[1] == ".").all()
        if day_first == (parts[2].astype(int) > 12).any():
            self.refuse(
                rows, f"{column} is {{}}: the day could be first or second. {advice}", column
            )
        return bool(day_first)

    def _refuse_grouped_digits(self, cells: pd.Series, column: str) -> None:
        """1,234 is a decimal only if some number in the table can be nothing else."""
        pattern = r"[-+]?[1-9]\d{0,2}%s\d{3}"
        everything = pd.Series(self.cells.to_numpy().ravel(), dtype=str).str.strip(" <")
        commas = everything.str.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
        certain = (commas & ~everything.str.fullmatch(pattern % ",")).any()
        self.refuse(
            cells.str.fullmatch(pattern % (r"\." if certain else ",")),
            f"{column} is {{}}, which could be a decimal or thousands. "
            "Use one decimal mark throughout, and no thousands separator.",
            column,
        )

    def filled(self, column: str, text: np.ndarray | None = None) -> pd.Series:
        """The column, or `text` in its place, with n/a and its like as blanks."""
        cells = pd.Series(self.text(column) if text is None else text, dtype=str)
        return cells.where(~cells.str.lower().isin(_BLANKS), "")


def column_names(heading: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    """In lower case, and what follows each in brackets, as in "Value [mBq/m3]"."""
    texts = [text.strip().strip("\"'#").strip() for text in heading]
    names, notes = [_plain_name(text) for text in texts], {}
    bare = set(names)
    for place, text in enumerate(texts):
        match = re.fullmatch(r"([^\[(]+)[\[(](.*)[\])]", re.sub(r"( in)?[\s_]*%$", "(%)", text))
        if match and (name := _plain_name(match[1])) not in bare:
            names[place], notes[name] = name, match[2].strip()
    return names, notes


def _plain_name(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", text.strip().lower())
