"""The fields of a batch's cases: opened, hashed and held once, and no more than memory allows."""

import math
from collections.abc import Callable, Generator, Hashable
from contextlib import contextmanager
from dataclasses import replace
from threading import Condition, Lock
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from jaxrecon.analysis.devices import free_memory
from jaxrecon.analysis.sources.case import Case
from jaxrecon.analysis.sources.case_keys import CaseFile
from jaxrecon.analysis.sources.members import named_fields
from jaxrecon.analysis.sources.packing import DENSE_BYTES
from jaxrecon.batches.records import fingerprint
from jaxrecon.io.fields import Fields
from jaxrecon.io.output import sha256_of
from jaxrecon.io.sensitivity import FieldFiles


class SharedFields:
    def __init__(self) -> None:
        self._held: WeakValueDictionary[Hashable, Fields] = WeakValueDictionary()
        self._digests: WeakKeyDictionary[Fields, dict[str, str]] = WeakKeyDictionary()
        self._fingerprints: WeakKeyDictionary[Fields, str | None] = WeakKeyDictionary()
        self._latest: list[Fields] = []  # Kept for the next case.
        self._opening, self._room = Lock(), Condition()
        self._budget, self._taken = free_memory() / 4, 0

    def opened(self, settings: CaseFile) -> list[tuple[Fields, dict[str, str]]]:
        """Each member, and the SHA-256 of its files."""

        def one(files: FieldFiles) -> Fields:
            key = replace(files, path=files.path.resolve(), name=files.path.name)
            fields = self._once(key, files.open)
            if fields not in self._digests:
                self._digests[fields] = sha256_of(fields.files)
            return fields

        with self._opening:
            self._latest = list(map(one, settings.srs))
            return [(fields, self._digests[fields]) for fields in self._latest]

    def wrapped(self, case: Case) -> Case:
        """A bare array is packed once too, since nothing changes it during a batch."""

        with self._opening:
            members = named_fields(case, lambda array: self._once(id(array), lambda: Fields(array)))
            self._latest = list(members.values())
        return replace(case, fields=members.get("", members))

    def fingerprints(self, case: Case) -> dict[str, str | None]:
        """Of the values themselves, which are read a sample at a time."""
        members = named_fields(case)
        with self._opening:
            for fields in set(members.values()) - set(self._fingerprints):
                array = fields.to_xarray()
                rows = range(0 if fields.files else fields.sizes["sample"])
                values = [fingerprint(np.asarray(array.isel(sample=row))) for row in rows]
                self._fingerprints[fields] = fingerprint(
                    fields.labels, sha256_of(fields.files), values
                )
            return {name: self._fingerprints[fields] for name, fields in members.items()}

    @contextmanager
    def room_for(self, case: Case) -> Generator[None]:
        """Wait until the case's packed fields fit beside the others'. One case always may run."""
        sizes = [math.prod(one.sizes.values()) for one in named_fields(case).values()]
        need = sum(min(8 * size, 2 * DENSE_BYTES) for size in sizes)
        with self._room:
            self._room.wait_for(lambda: not self._taken or self._taken + need <= self._budget)
            self._taken += need
        try:
            yield
        finally:
            with self._room:
                self._taken -= need
                self._room.notify_all()

    def _once(self, key: Hashable, make: Callable[[], Fields]) -> Fields:
        if (fields := self._held.get(key)) is None:
            self._held[key] = fields = make()
        return fields
