"""Output folders, whose files are written whole or not at all."""

import errno
import hashlib
import os
import tempfile
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from jaxrecon.io.errors import DiskFull, InputError
from jaxrecon.io.threads import in_order

PARTIAL = ".partial-"  # Begins the name of a folder whose files are not yet in place.


def write_files(folder: Path, writers: Mapping[str, Callable[[Path], object]]) -> None:
    """Write every file aside first, so that a failure leaves the folder as it was."""
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=folder) as aside:
            for name, write in writers.items():
                write(Path(aside, name))
                _flush(Path(aside, name))
            for name in writers:
                Path(aside, name).replace(folder / name)


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be written, before any time is spent on its contents."""
    with _writing(folder):
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise OSError(f"{existing} is not a writable folder")


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sha256_of(paths: Sequence[Path]) -> dict[str, str]:
    """By each file's path below their common folder."""
    paths = [path.absolute() for path in paths]
    common = os.path.commonpath([path.parent for path in paths]) if paths else ""
    names = [path.relative_to(common).as_posix() for path in paths]
    return dict(zip(names, in_order(file_sha256, paths), strict=True))


def _flush(path: Path) -> None:
    """Or a crash of the machine could leave an empty file in place of the earlier one."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def _writing(folder: Path) -> Generator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise DiskFull(
                f"{folder}: the disk is full ({reason}). Earlier results are whole. Make room, and "
                "run the same command again."
            ) from error
        raise InputError(
            f"{folder}: cannot write there ({reason}). Choose another folder."
        ) from error
