"""Where the table is in a text file or a workbook, as people save them."""

import csv
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from jaxrecon.io.errors import InputError, listing, reading
from jaxrecon.io.tables import Table, column_names, named_cells
from jaxrecon.io.workbook import is_workbook, sheet_texts

MAX_TABLE_BYTES, MAX_COLUMNS = 50_000_000, 1000
_COMMENT = re.compile(r"#(?!\d|[A-Z/0]+[!?]?$)")  # Not #12, or a spreadsheet's #N/A.
_SEPARATORS = ",;\t|"
_HEAD = 100  # Lines in which the header must be.


class _Header(NamedTuple):
    line: int
    separator: str
    known: list[str]  # Which of the columns it names.


def read_table(path: Path, kind: str, columns: Collection[str], most_rows: int) -> Table:
    """Read from the line that, with some separator, names the most of `columns`."""
    with reading(path, kind, csv.Error):
        lines, header = _find_table(path, kind, columns)
        reader = csv.reader(
            (line + "\n" for line in lines[header.line :]),
            delimiter=header.separator,
            skipinitialspace=True,
        )
        heading, body, line = next(reader), [], header.line + reader.line_num
        for row in reader:
            _refuse_swallowed_rows(f"{path}, row {line + 1}", row, header.separator, len(heading))
            line = header.line + reader.line_num
            if "".join(row).strip() and row != heading and not _COMMENT.match(row[0]):
                body.append((line, row))
            if len(body) > most_rows:
                raise InputError(f"{path}: more than {most_rows} rows. Keep those near the event.")

    names, notes = column_names(heading)
    width = max((place + 1 for place, name in enumerate(names) if name), default=0)
    if not 0 < width <= MAX_COLUMNS:
        raise InputError(f"{path}: {width} columns. Give 2 to {MAX_COLUMNS}.")
    for line, row in body:
        if "".join(row[len(names) :]).strip():
            raise InputError(
                f"{path}, row {line}: {len(row)} cells under {width} column names. "
                f"Put quotes around any cell that holds {header.separator!r}."
            )
    if not body:
        raise InputError(f"{path}: no rows below the header. Add them.")
    cells = pd.DataFrame([(row + [""] * width)[:width] for _, row in body], dtype=str)
    cells = named_cells(f"{path}, row {header.line + 1}", cells, names[:width], columns)
    places = [f"row {line}" for line, _ in body]
    return Table(str(path), cells, places, decimal_comma=True, notes=notes)


def standard_names(spellings: Mapping[str, Collection[str]]) -> dict[str, str]:
    """Each column's own name, by any of its spellings."""
    return {own: name for name, others in spellings.items() for own in (name, *others)}


def columns_in(path: Path, columns: Mapping[str, str]) -> set[str]:
    """Which `standard_names` any header has, in a file that may be no table at all."""
    with reading(path, "table"):
        sheets = _sheets(path, "replace") if path.stat().st_size <= MAX_TABLE_BYTES else {}
    return {
        columns[name]
        for lines in sheets.values()
        if (found := _header(lines, columns))
        for name in found.known
    }


def _refuse_swallowed_rows(place: str, row: list[str], separator: str, width: int) -> None:
    """A lone quote, such as a ditto mark, takes the rows below into its cell."""
    later_lines = (line for cell in row for line in cell.split("\n")[1:])
    if any(2 * line.count(separator) >= width - 1 for line in later_lines):
        raise InputError(
            f'{place}: a cell that opens with " runs on into the rows below. Remove that quote, or '
            "keep the cell on one line."
        )


def _sheets(path: Path, errors: str = "strict") -> dict[str, list[str]]:
    texts = sheet_texts(path) if is_workbook(path) else {"": path.read_text("utf-8-sig", errors)}
    return {name: text.split("\n") for name, text in texts.items()}


def _find_table(path: Path, kind: str, columns: Collection[str]) -> tuple[list[str], _Header]:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(
            f"{path}: a {kind} may have at most {MAX_TABLE_BYTES // 10**6} MB. Split it."
        )
    sheets = _sheets(path)
    headers = {name: found for name, lines in sheets.items() if (found := _header(lines, columns))}
    if not headers:
        raise InputError(
            f"{path}: no header row found. Name the columns, separated by commas, semicolons or "
            f"tabs: {listing(columns, 14)}."
        )
    most = max(len(header.known) for header in headers.values())
    names = [name for name, header in headers.items() if 2 * len(header.known) > most]
    if len(names) > 1:
        raise InputError(
            f"{path}: the sheets {listing(names)} could each be the {kind}. Keep one of them, or "
            "save it as CSV."
        )
    return sheets[names[0]], headers[names[0]]


def _header(lines: list[str], columns: Collection[str]) -> _Header | None:
    """A header may begin with #, but then gives way to one that does not."""
    headers = [
        _Header(number, separator, known)
        for number, line in enumerate(lines[:_HEAD])
        for separator in _SEPARATORS
        for names in [column_names(line.split(separator, MAX_COLUMNS))[0]]
        if len(known := [name for name in names if name in columns]) >= 2
    ]
    return max(
        headers, key=lambda one: (lines[one.line][0] != "#", len(set(one.known))), default=None
    )
