"""Independent pieces of work, shared out over every visible device, or one CPU's cores.

Within `gathering`, like pieces of different threads' runs go to the devices together.
"""

from collections.abc import Callable, Generator, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import cycle, islice
from threading import Lock
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from jaxrecon.analysis import checkpoints
from jaxrecon.analysis.devices import (
    compiled,
    devices,
    free_memory,
    mesh,
    on_cpu,
    on_host,
    stacked,
    with_settings,
)
from jaxrecon.analysis.programs import signature
from jaxrecon.io.threads import num_cores

_MOST_STACKED = 2**16  # Values. A larger array is never copied for each lane: lanes must share it.
_LANE_FACTORS = (1, 8, 64)  # Each costs a compilation.
_MOST_LANES = 1024

_GATHERING = ContextVar("gathering", default=False)


@contextmanager
def gathering() -> Generator[None]:
    """The company that a piece keeps can change its rounding, so a single run does without."""
    token = _GATHERING.set(True)
    try:
        yield
    finally:
        _GATHERING.reset(token)


class Spread:
    """Maps `function(item, *shared)` over items, which are pytrees of NumPy arrays.

    Pieces are gathered if they differ only in their items, and in small arrays of `shared[0]`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        def in_lanes(lanes: Any, common: tuple, mesh: Mesh) -> Any:
            arrays, static = eqx.partition(common, eqx.is_array)

            def on_device(lanes: Any, arrays: tuple) -> Any:
                def one(lane: tuple) -> Any:
                    return function(lane[0], *eqx.combine(lane[1], arrays, static))

                if len(jax.tree.leaves(lanes)[0]) > 1:
                    return jax.vmap(one)(lanes)
                return jax.lax.map(one, lanes)  # Unlike vmap, this keeps branches and short loops.

            split, whole = PartitionSpec("device"), PartitionSpec()
            return jax.shard_map(
                on_device, mesh=mesh, in_specs=(split, whole), out_specs=split, check_vma=False
            )(lanes, arrays)

        self._one, self._in_lanes = compiled(function), compiled(in_lanes)
        self._waiting: dict[Hashable, list[tuple[tuple, Future]]] = {}
        self._lane_bytes: dict[Hashable, float] = {}
        self._listing, self._running = Lock(), Lock()

    def __call__(self, items: Sequence[Any], *shared: Any, batch: int = 1) -> list[Any]:
        """Each device takes `batch` items at once. The results are on the host."""
        pieces, size = checkpoints.Pieces(self._one, shared), batch * len(devices())
        if size == 1 and (on_cpu() or not _GATHERING.get()):
            return list(_cores().map(with_settings(pieces.one), items))
        if _GATHERING.get():
            return pieces.some(items, partial(self._gathered, shared, batch))
        own = jax.tree.map(lambda _: None, shared)

        def run(some: Sequence[Any]) -> list[Any]:
            return self._run([(item, own) for item in some], shared, size)

        firsts = range(0, len(items), size)
        return [done for first in firsts for done in pieces.some(items[first : first + size], run)]

    def _run(self, lanes: list[tuple], common: tuple, size: int) -> list[Any]:
        done = on_host(self._in_lanes(_filled(lanes, size), common, mesh()))
        return [_row(done, row) for row in range(len(lanes))]

    def _gathered(self, shared: tuple, batch: int, items: Sequence[Any]) -> list[Any]:
        """Whichever thread gets the devices also runs the like pieces that wait for them."""
        own, common = eqx.partition(shared, (_may_differ, *[False] * len(shared))[: len(shared)])
        own, futures = on_host(own), [Future() for _ in items]
        shapes = signature((items[0], own, common, batch))
        kind = shapes, tuple(map(_identity, jax.tree.leaves(eqx.filter(common, eqx.is_array))))
        with self._listing:
            mine = zip([(item, own) for item in items], futures, strict=True)
            self._waiting.setdefault(kind, []).extend(mine)
        while not futures[-1].done():
            with self._running:
                if not futures[-1].done():
                    self._serve(kind, common, batch)
        return [future.result() for future in futures]

    def _serve(self, kind: tuple, common: tuple, batch: int) -> None:
        with self._listing:
            waiting = self._waiting.pop(kind)
        try:
            while waiting:
                size = len(devices()) * self._num_lanes(kind[0], waiting, common, batch)
                lanes, futures = zip(*waiting[:size], strict=True)
                for future, done in zip(futures, self._run(list(lanes), common, size), strict=True):
                    future.set_result(done)
                del waiting[:size]
        except BaseException as error:
            for _, future in waiting:
                future.set_exception(error)

    def _num_lanes(self, shapes: Hashable, waiting: list, common: tuple, batch: int) -> int:
        """On each device: as many as half of its free memory holds, if they are half filled."""
        if on_cpu():
            return batch
        if shapes not in self._lane_bytes:
            lanes = _filled([waiting[0][0]], batch * len(devices()))
            use = self._in_lanes.lower(lanes, common, mesh()).compile().compiled.memory_analysis()
            self._lane_bytes[shapes] = (use.temp_size_in_bytes + use.output_size_in_bytes) / batch
        fitting = min(free_memory() / 2 / self._lane_bytes[shapes], _MOST_LANES)
        sizes = [batch * factor for factor in _LANE_FACTORS]
        sizes = [size for size in sizes if size <= min(fitting, 2 * len(waiting) / len(devices()))]
        return max(sizes, default=batch if batch <= fitting else 2 ** int(np.log2(max(fitting, 1))))


def _may_differ(leaf: Any) -> bool:
    """Counts stay alike in all lanes, or `vmap` would run both sides of branches on them."""
    is_count = eqx.is_array(leaf) and not leaf.ndim and not eqx.is_inexact_array(leaf)
    return eqx.is_array(leaf) and leaf.size <= _MOST_STACKED and not is_count


def _identity(array: Any) -> Hashable:
    return id(array) if array.size > _MOST_STACKED else np.asarray(array).tobytes()


def _filled(lanes: list[tuple], size: int) -> Any:
    return stacked(list(islice(cycle(lanes), size)))


def _row(tree: Any, row: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[row], tree)


@cache
def _cores() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(num_cores())
