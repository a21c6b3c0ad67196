"""A batch's inputs, each with the name that gives it its folder and its seed."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import xarray as xr

from jaxrecon.analysis.sources.case import Case
from jaxrecon.analysis.sources.case_keys import read_case_file
from jaxrecon.batches.table import is_table
from jaxrecon.io.errors import InputError, printable, require
from jaxrecon.saving import FILE_NAMES

MAX_ITEMS = 1_000_000

type Input = Path | str | Case | xr.DataArray
type Inputs = Input | Iterable[Input] | Mapping[str, Input]


class Item(NamedTuple):
    name: str
    content: Path | Case | xr.DataArray

    @property
    def kind(self) -> str:
        is_case_file = isinstance(self.content, Path) and self.content.suffix.lower() == ".toml"
        return "source" if is_case_file or isinstance(self.content, Case) else "spectrum"

    def seed(self, run_seed: int) -> int:
        digest = hashlib.sha256(os.fsencode(f"{run_seed}/{self.name}")).digest()
        return int.from_bytes(digest[:4]) // 2


def items_of(inputs: Inputs, out: Path | None) -> list[Item]:
    """Files are in the order of their names, and other inputs in their own."""
    inputs = [inputs] if isinstance(inputs, Path | str | Case | xr.DataArray) else inputs
    if not isinstance(inputs, Mapping):
        listed = list(inputs)
        paths = [_absolute(one) for one in listed if isinstance(one, Path | str)]
        if paths and len(paths) == len(listed):
            inputs = _by_name([file for path in paths for file in _files(path, out)])
        else:
            inputs = {str(number): one for number, one in enumerate(listed)}
    require(0 < len(inputs) <= MAX_ITEMS, f"{len(inputs)} inputs. Give 1 to {MAX_ITEMS:,}.")
    items = [_checked(str(name), one) for name, one in inputs.items()]
    require(len({item.name for item in items}) == len(items), "Two names are alike. Change one.")
    return items


def by_fields(items: list[Item]) -> list[Item]:
    """Cases that share their fields come together, so that those are read once."""

    def place(item: Item) -> tuple[str, str]:
        if isinstance(case := item.content, Case):
            return item.kind, f"{id(case.fields)} {case.source}"
        if item.kind == "source" and isinstance(case, Path):
            with suppress(InputError):  # Its own run will report that.
                settings = read_case_file(case)
                paths = [os.path.realpath(one.path) for one in settings.srs]
                return item.kind, f"{paths} {settings.source}"
        return item.kind, ""

    return sorted(items, key=place)


def _absolute(path: Path | str) -> Path:
    """Links keep their own names."""
    return Path(os.path.normpath(Path(path).absolute()))


def _files(path: Path, out: Path | None) -> list[Path]:
    """A folder's case files at any depth or, if it has none, all of its files but results."""
    if not path.is_dir():
        return [] if is_table(path) else [path]
    found, seen = [], set()
    for root, below, names in os.walk(path, followlinks=True):
        folder = Path(root)
        if (real := folder.resolve()) in seen or (real == out and folder != path):
            below.clear()
            continue
        seen.add(real)
        below[:] = sorted(name for name in below if name[0] != ".")
        results = FILE_NAMES if "result.nc" in names else ()
        found += [folder / name for name in names if name[0] != "." and name not in results]
    found = [one for one in found if one.suffix.lower() == ".toml"] or found
    require(bool(found), f"{path}: the folder holds no case file or spectrum. Put them in it.")
    return [one for one in found if not is_table(one)]


def _by_name(files: list[Path]) -> dict[str, Path]:
    """The path below their common folder, which keeps its suffix only where it must."""
    common = os.path.commonpath([file.parent for file in files]) if files else ""
    whole = {
        printable(file.relative_to(common).as_posix()).replace("\\", "%"): file for file in files
    }
    stems = {name: PurePosixPath(name).with_suffix("").as_posix() for name in whole}
    taken = Counter([*stems.values(), *(name for name in whole if name != stems[name])])
    names = {stems[name] if taken[stems[name]] == 1 else name: whole[name] for name in whole}
    return dict(sorted(names.items()))


def _checked(name: str, content: Input) -> Item:
    require(
        "\\" not in name and all(part.strip(".") for part in name.split("/")),
        f"{name!r} cannot name a folder inside the output folder. Rename it.",
    )
    require(
        isinstance(content, Path | str | Case | xr.DataArray),
        f"{name} is a {type(content).__name__}. Give a file, a Case or a spectrum.",
    )
    return Item(name, _absolute(content) if isinstance(content, Path | str) else content)
