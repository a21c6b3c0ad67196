"""A batch's throughput, against warm single calls on the same kind of input."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import xarray as xr

from jaxrecon.analysis.sources.locate import locate
from jaxrecon.analysis.spectra.fit import fit_spectrum
from jaxrecon.batches import table
from jaxrecon.batches.run import batch
from jaxrecon.bench.timing import compilations, timed
from jaxrecon.io.fields import Fields
from jaxrecon.saving import save
from jaxrecon.simulate.scalable import comb_spectrum, network_case

_SINGLE_CALLS = 8


def of_cases(quick: bool, count: int, saved: bool) -> dict[str, Any]:
    """Each has 11 to 22 of one network's samples, and values of its own. All share the fields."""
    whole, rng = network_case(22, 640), np.random.default_rng(0)
    assert isinstance(whole.fields, xr.DataArray)
    assert isinstance(whole.samples, pd.DataFrame)
    fields, cases = Fields(whole.fields), []
    for _ in range(count // (10 if quick else 1)):
        samples = whole.samples.head(int(rng.integers(11, 23)))
        samples = samples.assign(value=samples["value"] * rng.uniform(1, 1.5, len(samples)))
        cases.append(replace(whole, samples=samples, fields=fields))
    return _compare(cases, locate, saved)


def of_spectra(quick: bool, count: int, saved: bool) -> dict[str, Any]:
    seeds = range(count // (10 if quick else 1))
    return _compare([comb_spectrum(800, seed) for seed in seeds], fit_spectrum, saved)


def _compare(inputs: list[Any], call: Callable[..., xr.DataTree], saved: bool) -> dict[str, Any]:
    """The batch's pace and growth are over its last four fifths, which leaves out compiling."""
    marks: list[tuple[float, int]] = []

    def mark(*_: object) -> None:
        marks.append((time.perf_counter(), psutil.Process().memory_info().rss))

    with tempfile.TemporaryDirectory() as folder:

        def alone(number: int) -> None:
            result = call(inputs[number], seed=number)
            if saved:
                save(result, Path(folder, "alone"))

        with compilations("backend_compile_duration") as compiled:
            start = time.perf_counter()
            rows = batch(inputs, folder if saved else None, progress=mark)
            whole = time.perf_counter() - start
        single = float(np.mean(timed(alone, _SINGLE_CALLS).warm))
    if errors := table.errors(rows):
        raise RuntimeError(next(iter(errors.values())))
    warm = marks[len(marks) // 5 :]
    pace = (len(warm) - 1) / (warm[-1][0] - warm[0][0])
    return {
        "items": len(inputs),
        "items_per_s": pace,
        "single_calls_per_s": 1 / single,
        "throughput_ratio": pace * single,
        "whole_s": whole,
        "compilations": len(compiled),
        "memory_growth": warm[-1][1] / warm[0][1],
        "converged": bool((rows["status"] == table.DONE).all()),
    }
