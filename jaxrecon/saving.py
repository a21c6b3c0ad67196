"""A result as an output folder."""

import json
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import xarray as xr

from jaxrecon.io.errors import InputError, reading
from jaxrecon.io.output import file_sha256, write_files
from jaxrecon.io.result_file import write_result
from jaxrecon.report.spectrum_summary import LINE_COLUMNS, PEAK_COLUMNS, line_table, peak_table
from jaxrecon.report.summary import summarise

_TABLES = {"peaks.csv": (peak_table, PEAK_COLUMNS), "lines.csv": (line_table, LINE_COLUMNS)}
FILE_NAMES = ("result.nc", "summary.json", "report.html", *_TABLES)


def save(
    result: xr.DataTree,
    folder: Path | str,
    *,
    min_probability: float | None = None,
    report: bool = True,
) -> list[str]:
    """Write a result's files, all of them or none, and return their names.

    They are result.nc and summary.json; report.html for a source or a spectrum; peaks.csv for a
    spectrum; and lines.csv if lines were named. An earlier run's other tables are removed.

    Parameters
    ----------
    min_probability
        For a spectrum, the least probability of a listed peak: by default the one that the result
        was saved with before, or 0.5. result.nc keeps the less probable peaks too.
    report
        Whether to write report.html, which takes the longest. If not, an earlier one is removed.
    """
    folder, kind = Path(folder), result.attrs.get("kind")
    if min_probability is not None:
        check_probability(min_probability)
        result = result.copy()
        result.attrs["min_probability"] = min_probability
    summary = json.dumps(summarise(result), indent=1, allow_nan=False)
    writers: dict[str, Callable[[Path], object]] = {
        "result.nc": partial(write_result, result),
        "summary.json": lambda path: path.write_text(summary + "\n"),
    }
    if report and kind in ("source", "spectrum"):
        writers["report.html"] = partial(write_page, result)
    if kind == "spectrum":
        check_spares(folder, json.loads(result.attrs["input_hashes"]).values(), "lines" in result)
        writers |= {name: partial(_write_table, result) for name in _table_names("lines" in result)}
    stale = [folder / name for name in _TABLES if name not in writers and _is_ours(folder / name)]
    stale += [folder / "report.html"] * (not report and (folder / "result.nc").exists())
    write_files(folder, writers)
    for path in stale:
        path.unlink(missing_ok=True)
    return list(writers)


def check_probability(min_probability: float) -> None:
    if not 0 <= min_probability <= 1:
        raise InputError(f"min_probability is {min_probability:g}. Keep it from 0 to 1.")


def check_spares(folder: Path, digests: Collection[str], lines: bool) -> None:
    """Refuse a folder in which a spectrum's results would replace an input with such a SHA-256."""
    for name in FILE_NAMES[: None if lines else -1]:
        with reading(path := folder / name, "result of an earlier run"):
            if path.is_file() and file_sha256(path) in digests:
                raise InputError(
                    f"{path}: the results would replace the spectrum itself. Choose another folder."
                )


def _table_names(lines: bool) -> list[str]:
    return list(_TABLES) if lines else ["peaks.csv"]


def _is_ours(table: Path) -> bool:
    """A user's own list may well be called lines.csv."""
    try:
        with table.open("rb") as file:
            return file.read(99).startswith(",".join(_TABLES[table.name][1]).encode())
    except OSError:
        return False


def write_page(result: xr.DataTree, path: Path) -> None:
    from jaxrecon.report.page import render_page  # Matplotlib is slow to import.

    path.write_text(render_page(result), encoding="utf-8", errors="backslashreplace")


def _write_table(result: xr.DataTree, path: Path) -> None:
    table = _TABLES[path.name][0](result).assign(energy_unit=result.attrs["energy_unit"])
    table.to_csv(path, index=False, float_format="%.10g", lineterminator="\n")
