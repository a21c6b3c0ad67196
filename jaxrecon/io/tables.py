"""A table's cells as people type them, and their values."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from jaxrecon.io.errors import InputError, refuse_rows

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
    def of(frame: pd.DataFrame, origin: str, columns: Collection[str]) -> "Table":
        cells = frame.astype(object).where(frame.notna(), "").map(str).reset_index(drop=True)
        names, notes = column_names(map(str, frame.columns))
        cells = named_cells(origin, cells, names, columns)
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


def named_cells(
    place: str, cells: pd.DataFrame, names: list[str], columns: Collection[str]
) -> pd.DataFrame:
    """Only a name that is none of `columns` may repeat, and then its first column is kept."""
    if repeated := sorted({name for name in names if name in columns and names.count(name) > 1}):
        raise InputError(f"{place}: column {repeated[0]} appears twice. Remove one.")
    return cells.set_axis(names, axis=1).loc[:, ~pd.Index(names).duplicated()]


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
