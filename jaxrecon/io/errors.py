"""The one error that bad input raises."""

import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the place and the remedy."""


class DiskFull(InputError):
    """No room to write. Nothing else that is to go there can succeed either."""


class Unstated(InputError):
    """Something that a file cannot say. With `stand_in` for `key`, it can at least be shown."""

    def __init__(self, message: str, key: str = "", stand_in: object = None) -> None:
        super().__init__(message)
        self.key, self.stand_in = key, stand_in


def require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


@contextmanager
def reading(path: Path | str, kind: str, *failures: type[Exception]) -> Generator[None]:
    """Report a library's failure to read `path` as an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Give the path of the {kind}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save the {kind} as UTF-8.") from None
    except (OSError, ValueError, EOFError, *failures) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise InputError(
            f"{path}: cannot be read as a {kind} ({reason}). Correct the file, or write it again."
        ) from error


def first_bytes(path: Path, count: int = 4) -> bytes:
    with reading(path, "file"), path.open("rb") as file:
        return file.read(count)


def listing(names: Iterable[object], most: int = 5) -> str:
    names = [str(name) for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def refuse_rows(
    origin: str, places: Sequence[str] | np.ndarray, bad: np.ndarray, problem: str
) -> None:
    """Raise for the first bad row, if any, and list the others."""
    if rows := np.flatnonzero(bad).tolist():
        others = f" Check {listing(places[row] for row in rows[1:])} too." * (len(rows) > 1)
        raise InputError(f"{origin}, {places[rows[0]]}: {problem}{others}")


def printable(text: object) -> str:
    """A file's name can hold bytes that are not text."""
    return os.fsencode(str(text)).decode(errors="backslashreplace")
