"""The devices that a call runs on, and the settings that its threads need."""

import ctypes
import platform
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from contextvars import copy_context
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

# XLA otherwise leaves the upper half of AVX-512 idle.
_COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
_SETTINGS = (
    "debug_nans",
    "default_device",
    "default_matmul_precision",
    "enable_x64",
    "numpy_rank_promotion",
)
_COPIES: dict[tuple, jax.Array] = {}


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


def keep_compiled_code() -> None:
    """For a process that is ours: a command, or a cluster's worker."""
    import platformdirs

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxrecon"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def return_freed_memory() -> None:
    """glibc keeps what a compilation has freed, some 300 MB, where other threads cannot use it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def with_settings(function: Callable[..., Any]) -> Callable[..., Any]:
    """For another thread, which would not see what this one has set with `with` blocks."""
    settings = {name: jax.config.values[f"jax_{name}"] for name in _SETTINGS}
    context = copy_context()

    def call(*arguments: Any) -> Any:
        with ExitStack() as stack:
            for name, value in settings.items():
                stack.enter_context(getattr(jax, name)(value))
            return context.copy().run(function, *arguments)

    return call


def replicated(tree: Any) -> Any:
    """A copy on each device, so that `Spread` need not make one for every call."""
    if len(devices()) == 1:
        return tree
    everywhere = NamedSharding(mesh(), PartitionSpec())

    def copy(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array):
            return jax.device_put(leaf, everywhere) if eqx.is_array(leaf) else leaf
        if (key := (id(leaf), everywhere)) not in _COPIES:  # Runs that share fields share the copy.
            _COPIES[key] = jax.device_put(leaf, everywhere, may_alias=False)
            weakref.finalize(leaf, _COPIES.pop, key, None)
        return _COPIES[key]

    return jax.tree.map(copy, tree)


def free_memory() -> float:
    """Bytes, on the device that has the fewest."""
    stats = [device.memory_stats() for device in devices()]
    if all(stats):
        return min(own["bytes_limit"] - own["bytes_in_use"] for own in stats)
    import psutil  # Only a CPU needs it.

    return psutil.virtual_memory().available / len(stats)


def stacked(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def to_device(value: object, dtype: type = float) -> jax.Array:
    """Without the small compilation that `jnp.asarray` needs for each conversion."""
    return jax.device_put(np.asarray(value, jax.dtypes.canonicalize_dtype(dtype)))


def on_host(tree: Any) -> Any:
    return jax.tree.map(np.asarray, tree)


def mesh() -> Mesh:
    return Mesh(devices(), ("device",))
