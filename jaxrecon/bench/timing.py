"""Warm wall times, with the time spent compiling kept apart."""

import statistics
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import jax.monitoring


class Timing(NamedTuple):
    warm: list[float]
    first_call_s: float
    compile_s: float
    summaries: list[Any]  # Of the warm calls' results.

    @property
    def seconds(self) -> float:
        return statistics.median(self.warm)

    def figures(self) -> dict[str, Any]:
        return {
            "seconds": self.seconds,
            "each_call_s": self.warm,
            "first_call_s": self.first_call_s,
            "compile_s": self.compile_s,
        }


def timed(
    call: Callable[[int], Any], repeats: int, summarise: Callable[[Any], Any] = lambda _: None
) -> Timing:
    """Call with seed 0, then warm with seeds 1 to `repeats`. Summing up a result is not timed."""

    def once(seed: int) -> tuple[float, Any]:
        start = time.perf_counter()
        result = jax.block_until_ready(call(seed))
        return time.perf_counter() - start, summarise(result)

    with compilations() as spans:
        first, _ = once(0)
        calls = []
        for seed in range(1, repeats + 1):
            before, outcome = len(spans), once(seed)
            # A seed can take a path that no earlier one has compiled.
            calls.append(outcome if len(spans) == before else once(seed))
    warm, summaries = map(list, zip(*calls, strict=True))
    return Timing(warm, first, covered(spans), summaries)


def covered(spans: list[tuple[float, float]]) -> float:
    """The length of their union, since traces nest and threads overlap."""
    total, reached = 0.0, -float("inf")
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total


@contextmanager
def compilations(step: str = "") -> Generator[list[tuple[float, float]]]:
    """When JAX was tracing, lowering or compiling, or at one such `step`."""
    spans = []

    def listen(event: str, start_time: float, end_time: float, **_: str | int) -> None:
        if event.startswith(f"/jax/core/compile/{step}"):
            spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(listen)
    try:
        yield spans
    finally:
        jax.monitoring.unregister_event_time_span_listener(listen)
