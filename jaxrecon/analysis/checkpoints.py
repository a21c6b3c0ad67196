"""A long run's finished pieces, kept on disk.

Everything between the pieces follows from the seed and from them, so a run resumes by starting
again and finding them done. A piece's name is the hash of its program and of all its arguments, so
no other data, prior, model or version can be served it.
"""

import hashlib
import shutil
import time
import weakref
import zipfile
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import equinox as eqx
import jax
import numpy as np

from jaxrecon.analysis.devices import on_host
from jaxrecon.analysis.programs import array_digest, program_of, signature, users_programs
from jaxrecon.io.output import write_files

USUAL_DELAY = 15.0  # Seconds.
_WORTH_KEEPING = 0.005  # Seconds that a piece took. A shorter one is as quickly done again.
_LARGE = 2**16  # Values, from which an array's hash is kept.
_TRACING = Lock()


class Checkpoint:
    """`num_reused` counts the pieces that an earlier run had done."""

    def __init__(self, folder: Path, after: float) -> None:
        self.folder, self.after, self.num_reused = folder, after, 0
        self.kept = {path.stem for path in folder.glob("*.npz")}
        self._first: float | None = None
        self._programs: dict[Hashable, tuple[bytes, Any]] = {}
        self._digests: dict[int, tuple[weakref.ref, bytes]] = {}

    def keeps(self, seconds: float) -> bool:
        """A piece that took so long. The clock starts after the first, and so after compiling."""
        self._first = self._first or time.monotonic()
        due = max(time.monotonic() - self._first, seconds / 2) >= self.after
        return due and seconds > _WORTH_KEEPING

    def program(self, function: Any, arguments: tuple) -> tuple[bytes, Any]:
        with _TRACING:
            key = id(function), signature(arguments), users_programs()
            if key not in self._programs:
                self._programs[key] = program_of(function.__wrapped__, *arguments)
            return self._programs[key]

    def digest(self, tree: Any) -> bytes:
        return b"".join(map(self._digest, jax.tree.leaves(eqx.filter(tree, eqx.is_array))))

    def _digest(self, array: Any) -> bytes:
        if (known := self._digests.get(id(array))) and known[0]() is array:
            return known[1]
        digest = array_digest(array)
        if isinstance(array, jax.Array) and array.size > _LARGE:  # Only these cannot change.
            self._digests[id(array)] = weakref.ref(array), digest
        return digest


_CURRENT: ContextVar[Checkpoint | None] = ContextVar("checkpoint", default=None)


@contextmanager
def checkpoint(folder: Path | str, *, after: float = USUAL_DELAY) -> Generator[Checkpoint]:
    """Let the calls within go on from where they were stopped, to the identical result.

    Once they have sampled for `after` seconds, their work is kept in `folder`/.checkpoint. That is
    removed when the block ends without an error, so save the result within it.
    """
    token = _CURRENT.set(current := Checkpoint(Path(folder, ".checkpoint").absolute(), after))
    try:
        yield current
    finally:
        _CURRENT.reset(token)
    shutil.rmtree(current.folder, ignore_errors=True)


class Pieces:
    """Results of the compiled `function(item, *shared)`, on the host, under any checkpoint."""

    def __init__(self, function: Any, shared: tuple) -> None:
        self._function, self._shared, self._store = function, shared, _CURRENT.get()

    def one(self, item: Any) -> Any:
        return self.some([item], lambda _: [on_host(self._function(item, *self._shared))])[0]

    def some(self, items: Sequence[Any], compute: Callable[[Sequence], list]) -> list[Any]:
        """All are computed unless all are found, since their company can change their rounding."""
        if (store := self._store) is None:
            return compute(items)
        if store.kept and (found := self._load(store, items)) is not None:
            store.num_reused += len(items)
            return found
        start, results = time.monotonic(), compute(items)
        if store.keeps(time.monotonic() - start):
            leaves, name = jax.tree.leaves(results), self._name(store, items)[0]
            write_files(store.folder, {f"{name}.npz": lambda path: np.savez(path, *leaves)})
        return results

    def _load(self, store: Checkpoint, items: Sequence[Any]) -> list[Any] | None:
        name, structure = self._name(store, items)
        if name not in store.kept:
            return None
        with (
            suppress(OSError, EOFError, ValueError, zipfile.BadZipFile),  # It is done again.
            np.load(store.folder / f"{name}.npz") as file,
        ):
            leaves = iter([file[key] for key in file.files])
            return [
                structure.unflatten([next(leaves) for _ in range(structure.num_leaves)])
                for _ in items
            ]
        return None

    def _name(self, store: Checkpoint, items: Sequence[Any]) -> tuple[str, Any]:
        program, structure = store.program(self._function, (items[0], *self._shared))
        digest = hashlib.sha256(program + self._shared_digest + store.digest(list(items)))
        return digest.hexdigest(), structure

    @cached_property
    def _shared_digest(self) -> bytes:
        assert self._store
        return self._store.digest(self._shared)
