"""Spectrum files, told apart by their contents."""

import csv
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.polynomial.polynomial import polyval

from jaxrecon.io.errors import InputError, listing, printable, reading
from jaxrecon.io.spectrum_analyser import read_amptek, read_chn, read_spe, read_tka
from jaxrecon.io.spectrum_checks import checked_spectrum
from jaxrecon.io.spectrum_phd import read_phd
from jaxrecon.io.spectrum_stored import Stored, numbered
from jaxrecon.io.spectrum_table import read_spectrum_table
from jaxrecon.io.spectrum_vendor import read_vendor, vendor_parsers
from jaxrecon.io.workbook import is_workbook, sheet_texts

MAX_FILE_BYTES = 100_000_000
_FEWEST_ROWS = 16
_TEXT_FORMATS = {
    r"\$(SPEC_ID|MEAS_TIM|DATA):": read_spe,
    r"BEGIN IMS|#g_Spectrum": read_phd,
    r"<<PMCA SPECTRUM>>": read_amptek,
}


def read_spectrum(
    path: Path | str, calibration: Sequence[float] | None = None, *, record: int | None = None
) -> xr.DataArray:
    """Read and check a spectrum, or a list of events. See `checked_spectrum` for their form.

    Parameters
    ----------
    calibration
        C0, C1, ... of the polynomial that gives, in keV, the centre of the 0-based channel. It
        replaces the file's own scale. With neither, the spectrum has no `energy`.
    record
        Which of a file's several spectra to read, from 1. By default the warnings list them and
        say which was chosen.

    Returns
    -------
    The attributes are `file`, `sha256`, `warnings` (a JSON list of sentences) and, where the
    file has them, `live_time` and `real_time` in seconds. `scale` is "stored" or "given", unless it
    is a table's.
    """
    path = Path(path)
    with reading(path, "spectrum", csv.Error, OverflowError):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path}: a spectrum file may have at most {MAX_FILE_BYTES // 10**6} MB. "
                "Save the one spectrum that you need, or bin the events."
            )
        data = path.read_bytes()
        stored = _stored(path, data, record)
    if calibration is None:
        stored = stored.calibrated()
    elif stored.channel is not None:  # Otherwise only the energies can reveal a missing row.
        stored = replace(stored, energy=None)
    spectrum = checked_spectrum(stored.labelled(), str(path))
    if calibration is not None:
        spectrum = _recalibrated(spectrum, calibration, path)
    if calibration is not None or stored.row is None:
        spectrum.attrs["scale"] = "stored" if calibration is None else "given"
    spectrum.attrs |= {"format": stored.format} if stored.format else {}
    times = {"live_time": stored.live_time, "real_time": stored.real_time}
    return spectrum.assign_attrs(
        {name: float(time) for name, time in times.items() if 0 < time < np.inf},
        file=printable(path.name),
        sha256=hashlib.sha256(data).hexdigest(),
        warnings=json.dumps(stored.warnings),
    )


def _stored(path: Path, data: bytes, record: int | None) -> Stored:
    if not data.strip():
        raise InputError(f"{path}: the file is empty. Copy or export it again.")
    if is_workbook(path):
        return _from_workbook(path, record)
    text = data.decode("utf-8-sig", errors="replace")  # Only remarks hold more than ASCII.
    found = [
        read for mark, read in _TEXT_FORMATS.items() if re.search(rf"(?im)^ *({mark})", text[:9999])
    ]
    is_chn = data.startswith(b"\xff\xff")
    if not (found or is_chn) and (parsers := vendor_parsers(path, data)):
        return read_vendor(path, data, parsers, record)
    if record not in (None, 1):
        raise InputError(f"{path}: there is no record {record}, only one spectrum. Leave it out.")
    if is_chn:
        return read_chn(path, data)
    fallback = read_tka if path.suffix.lower() == ".tka" else read_spectrum_table
    return (found[0] if found else fallback)(path, text)


def _from_workbook(path: Path, record: int | None) -> Stored:
    """A sheet with few rows holds notes, and any other is a record."""
    sheets = sheet_texts(path)
    names = [name for name, text in sheets.items() if len(numbered(text)) >= _FEWEST_ROWS]
    names = names or list(sheets)[:1]
    if len(names) > 1 if record is None else not 0 < record <= len(names):
        raise InputError(
            f"{path}: the sheets that could be a spectrum are {listing(names, 20)}. Choose one by "
            "its number from 1, with --record."
        )
    return read_spectrum_table(path, sheets[names[(record or 1) - 1]])


def _recalibrated(spectrum: xr.DataArray, calibration: Sequence[float], path: Path) -> xr.DataArray:
    if "event" in spectrum.dims:
        raise InputError(f"{path}: events have no channels to calibrate. Drop the calibration.")
    try:
        coefficients = np.asarray(calibration, float)
    except (TypeError, ValueError):
        coefficients = np.empty(0)
    if coefficients.ndim != 1 or coefficients.size < 2 or not np.isfinite(coefficients).all():
        raise InputError(
            f"{path}: the calibration is {calibration!r}. Give two or more finite numbers "
            "C0,C1,... such that the centre of channel i is C0 + C1 i + ... keV."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        energy = polyval(spectrum["channel"].values, coefficients)
    origin = f"{path} with the calibration {','.join(f'{c:g}' for c in coefficients)}"
    return checked_spectrum(spectrum.assign_coords(energy=("channel", energy)), origin)
