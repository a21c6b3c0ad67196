"""The sheets of an Excel workbook, as tab-separated text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from jaxrecon.io.errors import InputError, first_bytes, reading

MAX_UNPACKED_BYTES, MAX_CELLS, _MOST_ROWS = 200_000_000, 20_000_000, 2**20


def is_workbook(path: Path) -> bool:
    start = first_bytes(path)
    if start.startswith(b"\xd0\xcf\x11\xe0") or path.suffix.lower() in (".ods", ".xlsb"):
        raise InputError(
            f"{path}: this kind of workbook cannot be read. Save it as .xlsx without a password, "
            "or as CSV."
        )
    return start.startswith(b"PK\x03\x04") or path.suffix.lower() in (".xlsx", ".xlsm")


def sheet_texts(path: Path) -> dict[str, str]:
    """By name, for the visible sheets that hold anything. A sheet's row is a line."""
    import openpyxl

    # A damaged workbook fails in the zip, XML or spreadsheet layer, each with errors of its own.
    with reading(path, "workbook", Exception), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles.
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
            raise _too_large(path)
        texts, num_cells = {}, 0
        books = (openpyxl.load_workbook(file, True, data_only=kind) for kind in (True, False))
        for sheet, typed in zip(*(book.worksheets for book in books), strict=True):
            writer = csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n")
            for number, (row, entries) in enumerate(zip(_rows(sheet), _rows(typed), strict=True)):
                num_cells += len(row)
                if number >= _MOST_ROWS or num_cells > MAX_CELLS:
                    raise _too_large(path)
                filled = any(entry.value is not None for entry in entries)
                writer.writerow(map(_as_text, row, entries) if filled else ())
            if sheet.sheet_state == "visible" and text.getvalue().strip():
                texts[sheet.title] = text.getvalue()
    if not texts:
        raise InputError(f"{path}: the workbook is empty. Fill in a sheet, and save it again.")
    return texts


def _rows(sheet: Any) -> Iterator[tuple]:
    sheet.reset_dimensions()
    return sheet.iter_rows()


def _as_text(cell: Any, entry: Any) -> str:
    """`entry` is the same cell as it was typed."""
    if (value := cell.value) is None:  # Scripts save formulas alone, which must not read as blank.
        unsaved = (cell.data_type, entry.data_type) == ("n", "f")
        return "a formula with no saved result" * unsaved
    if isinstance(value, datetime):
        value += timedelta(seconds=0.5)  # Excel's days are floats, and miss the second.
        is_date = f"{value:%H%M%S}" == "000000" and "h" not in cell.number_format.lower()
        return f"{value:%Y-%m-%d}" if is_date else f"{value:%Y-%m-%dT%H:%M:%S}"
    if type(value) in (int, float) and re.search(r'(?<![\\"])%', cell.number_format):
        return f"{100 * value:#.10g}%"
    if isinstance(value, float):  # 1.2340 cannot be taken for thousands.
        return re.sub(r"^-?\d{1,3}\.\d{3}$", r"\g<0>0", f"{value:.15g}")
    return " ".join(str(value).split())


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path}: a workbook may unpack to {MAX_UNPACKED_BYTES // 10**6} MB, with "
        f"{MAX_CELLS:,} cells. Save the one sheet as CSV."
    )
