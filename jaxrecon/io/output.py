"""Output folders, whose files are written whole or not at all."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager
from pathlib import Path

from jaxrecon.io.errors import InputError


def write_files(folder: Path, writers: Mapping[str, Callable[[Path], object]]) -> None:
    """Write every file aside first, so that a failure leaves the folder as it was."""
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as aside:
            for name, write in writers.items():
                write(Path(aside, name))
            for name in writers:
                Path(aside, name).replace(folder / name)


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be written, before any time is spent on its contents."""
    with _writing(folder):
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise OSError(f"{existing} is not a writable folder")


def sha256_of(paths: Iterable[Path]) -> dict[str, str]:
    digests = {}
    for path in paths:
        with path.open("rb") as file:
            digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


@contextmanager
def _writing(folder: Path) -> Generator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise InputError(
            f"{folder}: cannot write there ({reason}). Choose another folder."
        ) from error
