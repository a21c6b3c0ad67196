"""Which files in a folder are sensitivity fields, and in which format."""

import re
from enum import StrEnum
from pathlib import Path

from jaxrecon.io.errors import InputError, first_bytes, listing, reading
from jaxrecon.io.netcdf import SUFFIXES, is_netcdf, open_netcdf

SRM_SUFFIX = re.compile(r"\.(srm|srm\.gz|txt\.gz)$", re.IGNORECASE)
_FLEXPART_GRID = re.compile(r"grid_[a-z]+_(nest_)?\d{14}_\d{3}")
_CDUMP_STARTS = (b"\0\0\0\x1c", b"\0\0\0\x20")  # The length of its first record.
_DEEPEST = 2  # As in runs/sample/output.


class Format(StrEnum):
    NETCDF = "sensitivity NetCDF"
    SRM = "SRM"
    CDUMP = "HYSPLIT cdump"
    FLEXPART_BINARY = "FLEXPART binary"
    FLEXPART_NETCDF = "FLEXPART NetCDF"


def find_files(path: Path, *, nest: bool = False) -> tuple[Format, list[Path]]:
    """For FLEXPART's binary output, the files are the headers."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Correct srs in the case file.")
    with reading(path, "set of sensitivity files"):
        found = _in_folder(path, nest, _DEEPEST) if path.is_dir() else _as_named(path, nest)
    if not found:
        raise InputError(
            f"{path}: no .srm, .srm.gz, .txt or .txt.gz files, and no output of HYSPLIT or "
            f"FLEXPART{' on a nested grid' * nest}. Point srs at a folder of those, or at one "
            "sensitivity NetCDF file."
        )
    kinds = list(dict.fromkeys(kind for kind, _ in found))
    if len(kinds) > 1 or (kinds == [Format.NETCDF] and len(found) > 1):
        raise InputError(
            f"{path}: it holds more than one set of fields, as {' and '.join(kinds)}: "
            f"{listing(file.relative_to(path) for _, file in found)}. Point srs at one of them."
        )
    return kinds[0], [file for _, file in found]


def holds_fields(path: Path) -> bool:
    """As opposed to a table, a spectrum or winds."""
    if path.is_dir() or SRM_SUFFIX.search(path.name):
        return True
    with reading(path, "file"):
        ((kind, _),) = _as_named(path, nest=False)
        if kind is Format.NETCDF:
            return _netcdf_format(path) is not None
        return kind is not Format.SRM or _looks_like_srm(path)


def _as_named(path: Path, nest: bool) -> list[tuple[Format, Path]]:
    if path.name in ("header", "header_nest") or _FLEXPART_GRID.fullmatch(path.name):
        return [(Format.FLEXPART_BINARY, _header(path.parent, nest or "_nest" in path.name))]
    if path.suffix.lower() in SUFFIXES or is_netcdf(path):
        return [(_netcdf_format(path) or Format.NETCDF, path)]
    return [(Format.CDUMP if _is_cdump(path) else Format.SRM, path)]


def _in_folder(folder: Path, nest: bool, depth: int) -> list[tuple[Format, Path]]:
    """Logs and control files lie among the output, so the first kind that is there decides."""
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    files = [path for path in entries if path.is_file()]
    if paths := [path for path in files if SRM_SUFFIX.search(path.name)]:
        return [(Format.SRM, path) for path in paths]
    if any(_FLEXPART_GRID.fullmatch(path.name) for path in files):
        return [(Format.FLEXPART_BINARY, _header(folder, nest))]
    if paths := [path for path in files if _is_cdump(path)]:
        return [(Format.CDUMP, path) for path in paths]
    texts = [path for path in files if path.suffix.lower() == ".txt"]
    if any(_looks_like_srm(path) for path in texts):
        return [(Format.SRM, path) for path in texts]
    netcdf = [path for path in files if path.suffix.lower() in SUFFIXES]
    netcdf = [path for path in netcdf if path.stem.endswith("_nest") == nest]
    if found := [(kind, path) for path in netcdf if (kind := _netcdf_format(path))]:
        return found
    if folder / "header" in files:
        return [(Format.FLEXPART_BINARY, _header(folder, nest))]
    folders = [path for path in entries if path.is_dir()] if depth else []
    return [one for path in folders for one in _in_folder(path, nest, depth - 1)]


def _header(folder: Path, nest: bool) -> Path:
    return folder / ("header_nest" if nest else "header")


def _is_cdump(path: Path) -> bool:
    """By its name too, so that a damaged one is refused and not passed over."""
    return first_bytes(path) in _CDUMP_STARTS or path.suffix.lower() == ".cdump"


def _looks_like_srm(path: Path) -> bool:
    return re.match(rb"\s*\S+\s+\S+(\s+\d{8}\s+[\d.]+){2}\s", first_bytes(path, 300)) is not None


def _netcdf_format(path: Path) -> Format | None:
    with open_netcdf(path, "sensitivity NetCDF file", decode_cf=False) as dataset:
        if "srs" in dataset:
            return Format.NETCDF
        is_grid = any(re.fullmatch(r"spec\d+_(mr|pptv)|CONC", str(name)) for name in dataset)
        return Format.FLEXPART_NETCDF if is_grid else None
