"""The machine: what it is, how much of its memory was used, and how to keep all of it busy."""

import json
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import jax

from jaxrecon.analysis.devices import on_cpu
from jaxrecon.analysis.results import versions
from jaxrecon.bench.host import peak_resident_bytes, processor
from jaxrecon.io.threads import num_cores


def num_lanes() -> int:
    """How many calls can run at once."""
    return num_cores() if on_cpu() else jax.local_device_count()


def on_lane(lane: int, tree: Any) -> Any:
    devices = jax.local_devices()
    return jax.device_put(tree, devices[lane % len(devices)])


def in_parallel(function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    """`map`, with a thread for each lane."""
    with ThreadPoolExecutor(num_lanes()) as pool:
        return list(pool.map(lambda *each: jax.block_until_ready(function(*each)), *arguments))


def describe() -> dict[str, Any]:
    return {
        "backend": jax.default_backend(),
        "device": processor() if on_cpu() else jax.local_devices()[0].device_kind,
        "num_devices": jax.local_device_count(),
        "processor": processor(),
        "num_cores": num_cores(),
        "system": platform.platform(),
        "precision": jax.dtypes.canonicalize_dtype(float).name,
        "versions": json.loads(versions())
        | {"jaxlib": version("jaxlib"), "python": platform.python_version()},
    }


def peak_memory() -> dict[str, float | None]:
    """Since this process started, in MB: resident on the host, and in use on the fullest card."""
    host, cards = peak_resident_bytes(), [] if on_cpu() else jax.local_devices()
    peaks = [(card.memory_stats() or {}).get("peak_bytes_in_use", 0) for card in cards]
    return {
        "peak_host_mb": host / 1e6 or None,
        "peak_device_mb": max(peaks, default=0) / 1e6 or None,
    }
