"""What an item's folder was made from, so that it is made again if, and only if, that changes."""

import hashlib
import json
import shutil
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.batches.table import Row
from jaxrecon.io.errors import InputError
from jaxrecon.io.output import PARTIAL, sha256_of, write_files
from jaxrecon.saving import save

NAME = ".done.json"


def fingerprint(*parts: Any) -> str | None:
    """None if a part holds code or an object of the user's own, which may change unseen."""
    try:
        return hashlib.sha256(json.dumps(parts, default=_plain).encode()).hexdigest()
    except TypeError:
        return None


def recorded_row(folder: Path, made_from: str | None, report: bool) -> Row | None:
    """The files are checked too, since a kill or another command may have replaced some."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((folder / NAME).read_bytes())
        files = record["files"]
        wanted = made_from and record["made_from"] == made_from
        complete = "report.html" in files or not report
        if wanted and complete and sha256_of([folder / name for name in files]) == files:
            return dict(record["row"])
    return None


def check_owner(folder: Path, file: str | None) -> None:
    """An earlier batch may have had another input of the same name."""
    owner = None
    with suppress(OSError, ValueError, KeyError, TypeError):
        owner = Path(json.loads((folder / NAME).read_bytes())["input"])
    if owner and owner.exists() and not (file and owner.samefile(file)):
        raise InputError(
            f"{folder} holds the results of {owner}. Choose another output folder, or give both "
            "inputs to one batch."
        )


def save_with_record(
    result: xr.DataTree, folder: Path, record: dict[str, Any], report: bool
) -> None:
    for leftover in folder.glob(f"{PARTIAL}*"):
        shutil.rmtree(leftover, ignore_errors=True)
    files = sha256_of([folder / name for name in save(result, folder, report=report)])
    text = json.dumps(record | {"files": files})
    write_files(folder, {NAME: lambda path: path.write_text(text)})


def _plain(value: Any) -> Any:
    if is_dataclass(value) and type(value).__module__.startswith("jaxrecon."):
        return {one.name: getattr(value, one.name) for one in fields(value)}
    if isinstance(value, pd.DataFrame):
        return value.to_csv(), value.attrs
    if isinstance(value, xr.Dataset | xr.DataArray):
        return value.to_dict(data="array")
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype == object:
            return value.tolist()
        return value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, date | Path):
        return str(value)
    raise TypeError(type(value))
