"""Spectra and lists of events as delimited text, with or without a header."""

import csv
import re
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from jaxrecon.io.errors import InputError, listing
from jaxrecon.io.spectrum_checks import GROSS_COUNTS, TO_KEV
from jaxrecon.io.spectrum_stored import Lines, Stored, numbered
from jaxrecon.io.tables import Table

_NAMES = {
    "counts": r"((gross|raw|total) )?(counts?|cts)( (per )?(channel|bin))?|data",
    "channel": r"(channels?|chan|chn|ch|bin)( (number|no|index))?",
    "energy": r"(energy|energies|e)( cent(re|er))?( in)?( ?[km]?ev)?|[km]?ev",
}
_RATE = re.compile(r"\b(cp[sm]|rate|net|countrate|(counts?|1) (per )?(s|sec|second|kev))\b")
_NUMBERS = re.compile(r"(?i)(?=.*(\d|nan))([-+\u2212\d\s.,;|\"']|(?<=[\d.])e|nan|inf)+")
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # Not a spreadsheet's #N/A or #DIV/0!.
_UNITS = r"(?i)(\D|1/)*\b[km]?ev\b(\D|1/)*"
_HEAD = 200  # Lines in which the table must start.
_ADVICE = "Name the columns counts, and channel or energy (keV); or, for single events, energy."


def read_spectrum_table(path: Path, text: str) -> Stored:
    lines = [line for line in numbered(text, " ") if line[1].strip(",;|\"' \t")]
    if lines and lines[0][1] in (",0", ",0,1"):  # The header that pandas makes up.
        lines.pop(0)
    start, names, separator = _header(path, lines[:_HEAD])
    body = [line for line in lines[start:] if not _COMMENT.match(line[1])]
    if not body:
        raise InputError(f"{path}: no rows below the header. Add them.")
    # A lone column has no separator, so its commas are decimal.
    if len(names) != 1 and (not names or separator not in body[0][1].strip()):
        separator = _separator(body[0][1])
    if names and re.fullmatch(_UNITS, body[0][1]) and body[1:]:
        number, units = body.pop(0)
        if _RATE.search(_name(units)) and len(names) == 2:
            raise InputError(f"{path}, row {number}: the units are {units!r}. {GROSS_COUNTS}")
        unit = _name(re.findall(r"(?i)\b[km]?ev\b", units)[0])
        names = [f"energy {unit}" if _role(name) == "energy" else name for name in names]
    elif names[1:] and body[1:] and not body[0][1].strip("-=" + separator):  # A rule, or no units.
        body.pop(0)
    table = _table(path, body, separator, names)
    row = np.array([number for number, _ in body])
    if not names:
        return _unnamed(table, row)

    roles = {role: name for name in names if (role := _role(name))}
    columns = {role: table.numbers(name) for role, name in roles.items()}
    if "counts" in roles and not (cells := table.filled(roles["counts"])).str.contains(r"\.").all():
        table.refuse(
            cells.str.fullmatch(r"[1-9]\d{0,2}\.\d{3}"),
            "the count is {}, which could be thousands. Use no thousands separator.",
            roles["counts"],
        )
    if "energy" in roles and (unit := re.search(r"[km]?ev$", roles["energy"])):
        columns["energy"] = columns["energy"] * TO_KEV[unit[0]]
    others = [name for name in names if name and not _role(name)]
    return Stored(
        columns.get("counts"),
        columns.get("channel"),
        columns.get("energy"),
        row=row,
        warnings=[f"These columns were not used: {listing(others)}."] if others else [],
    )


def _header(path: Path, lines: Lines) -> tuple[int, list[str], str]:
    """Where the data start, the columns' names (none without a header) and their separator."""
    splits = [
        (index, [_name(cell) for cell in _split(line.lstrip("# "), separator)], separator)
        for index, (_, line) in enumerate(lines)
        if not _NUMBERS.fullmatch(line)
        for separator in "\t;|, "
    ]
    numeric = [index for index, (_, line) in enumerate(lines) if _NUMBERS.fullmatch(line)]

    def score(split: tuple[int, list[str], str]) -> tuple[int, bool]:
        # A title may mention counts too, but has no numbers right below it.
        index, names, separator = split
        known = sum(bool(_role(name)) for name in names)
        below = next((line for _, line in lines[index + 1 :] if not _COMMENT.match(line)), "")
        adjacent = bool(_NUMBERS.fullmatch(below))
        if known == 1 and separator == " " and len(names) > 1:
            known = int(len(_split(below, " ")) == len(names))
        return known if known > 1 or adjacent else 0, adjacent

    if splits and score(best := max(splits, key=score))[0]:
        index, names, separator = best
        _check_names(f"{path}, row {lines[index][0]}", [name for name in names if name])
        return index + 1, names, separator
    if not numeric:
        raise InputError(
            f"{path}: neither a known spectrum format nor a table of numbers. "
            "Export it as SPE or N42, or as UTF-8 CSV with the columns energy,counts."
        )
    if first := numeric[0]:
        number, line = lines[first - 1]  # A title, or names that are unknown.
        separator = _separator(lines[first][1])
        names = [_name(cell) for cell in _split(line, separator) if cell.strip()]
        width = sum(bool(cell.strip()) for cell in _split(lines[first][1], separator))
        if width == 1 and _RATE.search(_name(line)):
            _check_names(f"{path}, row {number}", [_name(line)])
        if len(names) == width > 1 and not _COMMENT.match(line):
            _check_names(f"{path}, row {number}", names)
    return first, [], ""


def _check_names(place: str, names: list[str]) -> None:
    roles = [role for name in names if (role := _role(name))]
    if repeated := [role for role in roles if roles.count(role) > 1]:
        raise InputError(f"{place}: more than one column of {repeated[0]}. Keep one.")
    if "counts" not in roles and (rates := [name for name in names if _RATE.search(name)]):
        raise InputError(f"{place}: the column is {rates[0]!r}. {GROSS_COUNTS}")
    if not (("counts" in roles and len(roles) > 1) or (len(names) == 1 and roles != ["channel"])):
        raise InputError(f"{place}: the columns are {listing(names)}. {_ADVICE}")


def _table(path: Path, body: Lines, separator: str, names: list[str]) -> Table:
    columns = zip_longest(*(_split(line, separator) for _, line in body), fillvalue="")
    cells = pd.DataFrame(dict(enumerate(columns)), dtype=str)
    places = [f"row {number}" for number, _ in body]
    if names:
        Table(str(path), cells, places).refuse(
            (cells.iloc[:, len(names) :] != "").any(axis=1).to_numpy(),
            f"more cells than the {len(names)} column names. Write numbers such as 1234.5, "
            "or separate the columns with semicolons.",
        )
        cells = cells.reindex(columns=range(len(names)), fill_value="").set_axis(names, axis=1)
    else:
        cells = cells.loc[:, (cells != "").any()].rename(columns=lambda at: f"column {at + 1}")
    commas = separator != "," or any('"' in line for _, line in body)
    commas = commas and any("," in line for _, line in body)
    return Table(str(path), cells, places, decimal_comma=commas, optional=False)


def _unnamed(table: Table, row: np.ndarray) -> Stored:
    """Channels rise by 1 and energies by anything else, but counts go up and down."""
    columns = {}
    for name in table.cells:
        values = table.numbers(name)
        table.refuse(np.isnan(values), f"{name} is empty. Give every row the same columns.")
        steps = np.diff(values)
        # Most steps decide, so that a missing or repeated row is reported as such.
        rising = table.cells.shape[1] > 1 and (steps > 0).sum() > 0.9 * steps.size
        whole = rising and np.median(steps) == 1 and not (values % 1).any()
        columns["channel" if whole else "energy" if rising else "counts"] = values
    if (
        len(columns) < table.cells.shape[1]
        or "counts" not in columns
        or (columns["counts"] % 1).any()
    ):
        raise InputError(
            f"{table.origin}: there is no header, and no one column that can only be whole "
            f"counts. {_ADVICE}"
        )
    taken = ", ".join(columns).replace("energy", "energy in keV")
    return Stored(
        columns["counts"],
        columns.get("channel"),
        columns.get("energy"),
        row=row,
        warnings=[f"The table has no header, and was read as: {taken}."],
    )


def _separator(line: str) -> str:
    for separator in "\t;|":
        if separator in line.strip():
            return separator
    return "," if "," in line and not re.search(r"[^,\s]\s+[^,\s]", line) else " "


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":  # A unit belongs to the name before it.
        return [cell.strip("\"'") for cell in re.split(r"\s+(?![\[(/]|[kM]?eV\b)", line.strip())]
    if '"' in line:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in line.split(separator)]


def _name(cell: str) -> str:
    return re.sub(r"[\W_]+", " ", cell.lower()).strip()


def _role(name: str) -> str | None:
    return next((role for role, form in _NAMES.items() if re.fullmatch(form, name)), None)
