"""Delimited text as people save it, and the values in its cells."""

import csv
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from jaxrecon.io.errors import InputError, reading, refuse_rows

MAX_TABLE_BYTES = 50_000_000
_COMMENT = re.compile(r"#(?!\d|[A-Z/0]+[!?]?$)")  # Not #12, or a spreadsheet's #N/A.
_SEPARATORS = ",;\t|"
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

    @staticmethod
    def of(frame: pd.DataFrame, origin: str) -> "Table":
        cells = frame.astype(object).where(frame.notna(), "").map(str).reset_index(drop=True)
        cells.columns = [_column_name(str(name)) for name in frame.columns]
        return Table(origin, cells, [f"row {row + 1}" for row in range(len(frame))])

    def refuse(self, bad: Iterable[bool], problem: str, column: str | None = None) -> None:
        """Raise for the first bad row, if any. `{}` in `problem` is its cell in `column`."""
        bad = np.asarray(bad)
        if column and bad.any():
            problem = problem.format(repr(self.text(column)[bad.argmax()]))
        refuse_rows(self.origin, self.places, bad, problem)

    def text(self, column: str) -> np.ndarray:
        if column not in self.cells:
            return np.full(len(self.cells), "", object)
        return self.cells[column].str.strip().to_numpy(object)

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
            (times.dt.year < 1900) | (times.dt.year > 2200),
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


def read_table(path: Path, kind: str, columns: Collection[str]) -> Table:
    """Read from the first line that, with some separator, names two of `columns`."""
    with reading(path, kind, csv.Error):
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(
                f"{path}: a {kind} may have at most {MAX_TABLE_BYTES // 10**6} MB. Split it."
            )
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        skipped, separator = _find_header(path, lines, columns)
        reader = csv.reader(
            (line + "\n" for line in lines[skipped:]), delimiter=separator, skipinitialspace=True
        )
        rows = [(skipped + reader.line_num, row) for row in reader if "".join(row).strip()]

    header = [_column_name(name) for name in rows[0][1]]
    if repeated := sorted({name for name in header if name in columns and header.count(name) > 1}):
        raise InputError(
            f"{path}, row {skipped + 1}: column {repeated[0]} appears twice. Remove one."
        )
    body = [
        (line, row) for line, row in rows[1:] if row != rows[0][1] and not _COMMENT.match(row[0])
    ]
    width = max(place + 1 for place, name in enumerate(header) if name)
    for line, row in body:
        if "".join(row[len(header) :]).strip():
            raise InputError(
                f"{path}, row {line}: {len(row)} cells under {width} column names. "
                f"Put quotes around any cell that holds {separator!r}."
            )
    if not body:
        raise InputError(f"{path}: no rows below the header. Add them.")
    cells = pd.DataFrame(
        [(row + [""] * width)[:width] for _, row in body], columns=header[:width], dtype=str
    )
    cells = cells.loc[:, ~cells.columns.duplicated()]
    return Table(str(path), cells, [f"row {line}" for line, _ in body], decimal_comma=True)


def _find_header(path: Path, lines: list[str], columns: Collection[str]) -> tuple[int, str]:
    for number, line in enumerate(lines[:100]):
        for separator in _SEPARATORS:
            if sum(_column_name(name) in columns for name in line.split(separator)) >= 2:
                return number, separator
    raise InputError(
        f"{path}: no header row found. Name the columns, separated by commas, semicolons or tabs: "
        f"{', '.join(columns)}."
    )


def _column_name(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", text.strip().strip("\"'#").strip().lower())
