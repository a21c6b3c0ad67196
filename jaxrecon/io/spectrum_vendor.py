"""CNF, SPC, N42, PCF and other vendors' formats, through SandiaSpecUtils."""

import importlib
import os
import re
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from jaxrecon.io.errors import InputError, listing
from jaxrecon.io.spectrum_stored import Stored, check_length, cut_off

# Parsers are named, since SpecUtils' own guess ends with text readers that accept almost anything.
_XML = ["N42_2012", "RadiaCode", "MicroRaider", "Lzs", "Aram", "ScanDataXml", "CaenHexagonGXml"]
_BINARY = ["Pcf", "Exploranium", "OrtecListMode", "LsrmSpe", "MultiAct", "TracsMps"]
# Where the polynomial gives the centre of channel 0. ORTEC's is for centres, Genie's for centres
# counted from 1, and the others' for lower edges.
_CENTRE = {"Spc": 0.0, "Cnf": 1.0}
_ASCII_SPC = re.compile(rb"(?im)^Spectrum(Name|Text) *:")


def vendor_parsers(path: Path, data: bytes) -> list[str]:
    """The parsers to try, or none if the file can only be a table."""
    start = data[:4096].removeprefix(b"\xef\xbb\xbf").lstrip()
    if data[0x71:0x74] == b"\x20\x01\x00" or data.startswith(b"\x00\x04\x00\x00"):
        return ["Cnf"]
    if data.startswith((b"\x01\x00\x01\x00", b"\x01\x00\x05\x00")) or _ASCII_SPC.search(start):
        return ["Spc"]
    if data[2:5] == b"DHS" and b"\0" in data[:2]:
        return ["Pcf"]
    if start.startswith(b"<"):
        return _XML
    if start.startswith((b"{", b"RADDATA:")):
        return ["Json", "Uri"]
    return _BINARY if b"\0" in data and path.suffix.lower() not in (".csv", ".tsv", ".txt") else []


def read_vendor(path: Path, data: bytes, parsers: list[str], record: int | None) -> Stored:
    _refuse_cut_off(path, data, parsers)
    file, parser = _loaded(path, parsers)
    chosen, warnings = _chosen(path, file, record)
    parts = np.array([part.gammaCounts() for part in chosen])
    if _ASCII_SPC.search(data[:4096]) and (stated := re.search(rb"(?im)^Length *: *(\d+)", data)):
        check_length(path, parts.shape[1], int(stated[1]))
    if parts.max() >= 2**24:
        rounded = f"Counts from {2**24:,} up are rounded to 7 digits in this format."
        if b"\0" not in data:
            raise InputError(f"{path}: {rounded} Export the spectrum as SPE or CSV.")
        warnings.append(rounded)
    channel = np.arange(parts.shape[1])
    energy, polynomial = _scale(chosen[0], channel + _CENTRE.get(parser, 0.5))
    doubts = [note for note in file.parseWarnings() if "calibration" in note.lower()]
    return Stored(
        parts.sum(axis=0),
        channel,
        energy,
        polynomial,
        live_time=sum(part.liveTime() for part in chosen),
        real_time=sum(part.realTime() for part in chosen),
        warnings=warnings + [note for note in file.parseWarnings() if note not in doubts],
        scale_warnings=doubts,
    )


def _refuse_cut_off(path: Path, data: bytes, parsers: list[str]) -> None:
    """SpecUtils returns whatever it has read when a file ends early."""

    def integer(start: int, size: int) -> int:
        return int.from_bytes(data[start : start + size], "little")

    needed = 0
    if parsers == ["Cnf"]:
        needed = max(integer(10, 4), 2048)
    elif parsers == ["Spc"] and data[0] == 1:  # Records of 128 bytes; the counts' first and number.
        needed = 128 * max(integer(60, 2) + integer(62, 2) - 1, -(-len(data) // 128))
    elif parsers == ["Pcf"]:  # A header, perhaps deviation pairs, then spectra of one size.
        header, size = 256 * (82 if data[256:265] == b"Deviation" else 1), 256 * integer(0, 2)
        needed = header + size * max(1, -((header - len(data)) // max(size, 1)))
    elif parsers == _XML:
        root = re.search(rb"<([A-Za-z][\w:.-]*)", re.sub(rb"(?s)<!--.*?-->", b"", data[:65536]))
        if not root or not re.search(rb"</%s\s*>" % re.escape(root[1]), data):
            raise cut_off(path, "its XML is never closed")
    if len(data) < needed:
        raise cut_off(path, f"it has {len(data)} bytes where its header needs {needed}")


def _loaded(path: Path, parsers: list[str]) -> tuple[Any, str]:
    try:
        library = importlib.import_module("SpecUtils")
    except ImportError:
        raise InputError(
            f"{path}: this format needs the package SandiaSpecUtils. Install it (without a wheel "
            "for this platform that takes a C++ compiler), or export the spectrum as SPE or CSV."
        ) from None
    for parser in parsers:
        file = library.SpecFile()
        try:
            with _silenced():
                file.loadFile(str(path), getattr(library.ParserType, parser))
        except RuntimeError:
            continue
        return file, parser
    raise InputError(
        f"{path}: cut off, damaged, or not a known spectrum format. "
        "Export it as SPE or N42, or as UTF-8 CSV with the columns energy,counts."
    )


@contextmanager
def _silenced() -> Generator[None]:
    """The parsers print to the process's standard error, past `sys.stderr`."""
    with Path(os.devnull).open("wb") as sink:
        kept = os.dup(2)
        try:
            os.dup2(sink.fileno(), 2)
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)


def _chosen(path: Path, file: Any, record: int | None) -> tuple[list[Any], list[str]]:
    """One detector's view of the item. Adding detectors would blur peaks and need rebinning."""
    records = dict(enumerate((one for one in file.measurements() if one.numGammaChannels()), 1))
    if not records:
        raise InputError(f"{path}: no gamma spectrum in the file. Give one that has one.")
    names = {number: _described(number, one) for number, one in records.items()}
    if record is not None:
        if record not in records:
            raise InputError(
                f"{path}: there is no record {record}. Choose from {listing(names.values(), 12)}."
            )
        return [records[record]], [f"Read record {names[record]}."] * (len(records) > 1)

    def rank(number: int) -> tuple[object, ...]:
        one = records[number]
        kind = {"Foreground": 3, "UnknownSourceType": 2, "Background": 1}.get(one.sourceType().name)
        return kind or 0, not one.derivedDataProperties(), one.numGammaChannels()

    def setting(number: int) -> tuple[object, ...]:
        return rank(number), records[number].detectorName(), records[number].calibrationCoeffs()

    best = max(records, key=lambda number: (rank(number), records[number].gammaCountSum()))
    if len(records) == 1:
        return [records[best]], []
    # A portal or search instrument cuts one measurement into time slices.
    slices = [n for n in records if setting(n) == setting(best)] if file.passthrough() else [best]
    added = f", added to its {len(slices) - 1} other time slices" * (len(slices) > 1)
    others = [name for number, name in names.items() if number not in slices]
    left = f" Left out: {listing(others, 12)}." * bool(others)
    return [records[number] for number in slices], [
        f"The file holds {len(records)} spectra. Read record {names[best]}{added}.{left} "
        "Choose another by its record number."
    ]


def _described(number: int, record: Any) -> str:
    kind = record.sourceType().name.lower().replace("unknownsourcetype", "")
    words = [record.detectorName().strip(), kind, f"{record.gammaCountSum():.0f} counts"]
    return f"{number} ({' '.join(filter(None, words))})"


def _scale(record: Any, centre: np.ndarray) -> tuple[np.ndarray | None, Polynomial | None]:
    """The energies at `centre`, or else the placeholder that the file stores, if any."""
    model = record.energyCalibrationModel().name
    if model in ("UnspecifiedUsingDefaultPolynomial", "InvalidEquationType"):  # 0-3000 keV
        return None, None
    edges = np.array(record.channelEnergies())
    index = np.arange(edges.size)
    if np.allclose(edges, index, rtol=1e-6, atol=0):
        return None, Polynomial([0, 1])
    # The edges include deviation pairs, but their float32 makes channel widths uneven.
    if model == "Polynomial":
        exact = Polynomial(record.calibrationCoeffs())
        if np.abs(exact(index) - edges).max() < 1e-6 * np.abs(edges).max():
            return exact(centre), None
    return np.interp(centre, index, edges), None
