"""Independent pieces of work, shared out over every visible device, or one CPU's cores."""

import ctypes
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from itertools import cycle, islice
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxrecon.io.threads import num_cores

# XLA otherwise leaves the upper half of AVX-512 idle.
_COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
_SETTINGS = (
    "debug_nans",
    "default_device",
    "default_matmul_precision",
    "enable_x64",
    "numpy_rank_promotion",
)


def devices() -> list[Any]:
    """All that are visible, or the one that `jax.default_device` names."""
    chosen = jax.config.values["jax_default_device"]
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return [chosen]


def on_cpu() -> bool:
    return devices()[0].platform == "cpu"


def compiled(function: Callable[..., Any]) -> Any:
    return eqx.filter_jit(function, compiler_options=_COMPILER_OPTIONS)  # pyright: ignore[reportCallIssue]


def return_freed_memory() -> None:
    """glibc keeps what a compilation has freed, some 300 MB, where other threads cannot use it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def with_settings(function: Callable[..., Any]) -> Callable[..., Any]:
    """For another thread, which would not see what this one has set with JAX's `with` blocks."""
    settings = {name: jax.config.values[f"jax_{name}"] for name in _SETTINGS}

    def call(*arguments: Any) -> Any:
        with ExitStack() as stack:
            for name, value in settings.items():
                stack.enter_context(getattr(jax, name)(value))
            return function(*arguments)

    return call


def replicated(tree: Any) -> Any:
    """A copy on each device, so that `Spread` need not make one for every call."""
    if len(devices()) == 1:
        return tree
    arrays, static = eqx.partition(tree, eqx.is_array)
    return eqx.combine(jax.device_put(arrays, NamedSharding(_mesh(), PartitionSpec())), static)


class Spread:
    """Maps `function(item, *shared)` over items, which are pytrees of NumPy arrays."""

    def __init__(self, function: Callable[..., Any]) -> None:
        def in_batch(items: Any, shared: tuple, mesh: Mesh) -> Any:
            arrays, static = eqx.partition(shared, eqx.is_array)

            def on_device(items: Any, arrays: tuple) -> Any:
                def one(item: Any) -> Any:
                    return function(item, *eqx.combine(arrays, static))

                if len(jax.tree.leaves(items)[0]) > 1:
                    return jax.vmap(one)(items)
                return jax.lax.map(one, items)  # Unlike vmap, this keeps branches and short loops.

            split, whole = PartitionSpec("device"), PartitionSpec()
            return jax.shard_map(
                on_device, mesh=mesh, in_specs=(split, whole), out_specs=split, check_vma=False
            )(items, arrays)

        self._one, self._in_batch = compiled(function), compiled(in_batch)

    def __call__(self, items: Sequence[Any], *shared: Any, batch: int = 1) -> list[Any]:
        """Each device takes `batch` items at once. The results are on the host."""
        size = batch * len(devices())
        if size == 1:
            call = with_settings(lambda item: _on_host(self._one(item, *shared)))
            return list(_cores().map(call, items))
        results = []
        for first in range(0, len(items), size):
            some = items[first : first + size]
            done = _on_host(
                self._in_batch(stacked(list(islice(cycle(some), size))), shared, _mesh())
            )
            results += [_row(done, row) for row in range(len(some))]
        return results


def stacked(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _row(tree: Any, row: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[row], tree)


def _on_host(tree: Any) -> Any:
    return jax.tree.map(np.asarray, tree)


def _mesh() -> Mesh:
    return Mesh(devices(), ("device",))


@cache
def _cores() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(num_cores())
