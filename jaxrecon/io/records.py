"""Fortran's sequential records, whose stated lengths are checked before anything is read."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from scipy.io import FortranFile

from jaxrecon.io.errors import InputError, reading

MAX_FILE_BYTES, MAX_RECORD_BYTES = 20_000_000_000, 250_000_000
ByteOrder = Literal["<", ">"]


class Records:
    def __init__(self, file: BinaryIO, path: Path, order: ByteOrder) -> None:
        self._file, self._path = file, path
        self._order: ByteOrder = order
        self._size = os.fstat(file.fileno()).st_size
        self._fortran = FortranFile(file, header_dtype=np.dtype(f"{order}u4"))  # pyright: ignore
        if self._size > MAX_FILE_BYTES:
            raise InputError(f"{path}: more than {MAX_FILE_BYTES // 10**9} GB. Split the run.")

    @property
    def offset(self) -> int:
        return self._file.tell()

    @property
    def ended(self) -> bool:
        return self.offset == self._size

    def seek(self, offset: int) -> None:
        self._file.seek(offset)

    def length(self) -> int:
        """Of the next record, in bytes."""
        offset = self.offset
        length = self._marker()
        self.seek(offset)
        self.expect(length <= min(self._size - offset - 8, MAX_RECORD_BYTES))
        return length

    def array(self, kind: str) -> np.ndarray:
        """The next record, as items of a NumPy type."""
        self.length()
        return self.unpack(np.asarray(self._fortran.read_record(np.uint8)), kind)

    def fields(self, kinds: str, rest: str = "u1") -> tuple[Any, ...]:
        """The next record's first items, such as "i4,i4,f4", and then an array of the others."""
        content, size = self.array("u1"), np.dtype(kinds).itemsize
        return *self.unpack(content[:size], kinds, 1).tolist()[0], self.unpack(content[size:], rest)

    def unpack(self, content: np.ndarray, kind: str, count: int | None = None) -> np.ndarray:
        dtype = self._typed(kind)
        self.expect(content.size % dtype.itemsize == 0)
        self.expect(count in (None, content.size // dtype.itemsize))
        return content.view(dtype)

    def skip(self) -> int:
        """Returns the record's length."""
        length = self._marker()
        self._file.seek(length, os.SEEK_CUR)
        self.expect(self._marker() == length)
        return length

    def skip_but(self, kinds: str) -> tuple[Any, ...]:
        """Only the next record's first items."""
        offset, dtype = self.offset, self._typed(kinds)
        self.expect(self.skip() >= dtype.itemsize)
        end = self.offset
        self.seek(offset + 4)
        first = self._file.read(dtype.itemsize)
        self.seek(end)
        return np.frombuffer(first, dtype).tolist()[0]

    def expect(self, condition: object) -> None:
        if not condition:
            raise InputError(
                f"{self._path}, byte {min(self.offset, self._size)}: the file is cut off or "
                "damaged here, or has a layout that is not supported. Copy it again."
            )

    def _typed(self, kind: str) -> np.dtype:
        return np.dtype(kind).newbyteorder(self._order)

    def _marker(self) -> int:
        marker = self._file.read(4)
        self.expect(len(marker) == 4)
        return int.from_bytes(marker, "big" if self._order == ">" else "little")


@contextmanager
def open_records(path: Path, kind: str, order: ByteOrder) -> Generator[Records]:
    with reading(path, kind, OverflowError), path.open("rb") as file:
        yield Records(file, path, order)


def text_of(content: np.ndarray | bytes) -> str:
    return bytes(content).decode(errors="replace").replace("\0", " ").strip()
