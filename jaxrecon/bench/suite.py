"""Run a plan in fresh processes, one at a time, so that each has the whole device to itself."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxrecon.bench.plan import Row

FORMAT_VERSION = 1
Record = dict[str, Any]


def run_suite(
    rows: list[Row],
    quick: bool = False,
    time_limit: float | None = None,
    progress: Callable[[str], object] = lambda _: None,
) -> dict[str, Any]:
    """The machine, and a record for each row, whose `status` is "ok", "failed" or "out of time"."""
    start, machine, figures = time.monotonic(), {}, {}
    processes: dict[str, list[Row]] = {}
    for row in rows:
        processes.setdefault(row.process or row.name, []).append(row)
    # The main figures come first, in case time runs out.
    for shared in sorted(processes.values(), key=lambda shared: not any(r.quick for r in shared)):
        progress(f"{len(figures)} of {len(rows)} done. Now {shared[0].part}: {shared[0].name}")
        left = None if time_limit is None else start + time_limit - time.monotonic()
        described, outcomes = _in_new_process(shared, quick, left)
        machine = machine or described
        figures |= {row.name: outcome for row, outcome in zip(shared, outcomes, strict=True)}

    records = [
        {"part": row.part.value, "name": row.name}
        | figures[row.name]
        | _ratios(figures[row.name], figures.get(row.baseline))
        for row in rows
    ]
    return {
        "format_version": FORMAT_VERSION,
        "machine": machine,
        "quick": quick,
        "seconds": time.monotonic() - start,
        "records": records,
    }


def _in_new_process(
    rows: list[Row], quick: bool, time_limit: float | None
) -> tuple[Record, list[Record]]:
    """Rows that were measured before a failure or the time limit are kept."""
    missing: Record = {"status": "out of time"}
    if time_limit is not None and time_limit <= 0:
        return {}, [missing] * len(rows)
    jobs = json.dumps([[row.measure, row.arguments] for row in rows])
    paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "JAX_ENABLE_COMPILATION_CACHE": "false",  # It would hide the time spent compiling.
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
    }
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "figures.jsonl")
        output.touch()
        command = [sys.executable, "-P", "-m", "jaxrecon.bench.worker", output, jobs]
        try:
            ended = subprocess.run(
                command + ["quick"] * quick,
                env=environment,
                timeout=time_limit,
                capture_output=True,
                text=True,
                errors="replace",
            )
            error = f"{ended.stderr.strip()}\nThe process ended with status {ended.returncode}."
            missing = {"status": "failed", "error": error.strip()}
        except subprocess.TimeoutExpired:
            pass
        machine, *done = [json.loads(line) for line in output.read_text().split("\n")[:-1]] or [{}]
    return machine, done + [missing] * (len(rows) - len(done))


def _ratios(figures: Record, baseline: Record | None) -> Record:
    if baseline is None or not figures["status"] == baseline["status"] == "ok":
        return {}
    names = {
        "time_ratio": "seconds",
        "memory_ratio": "peak_host_mb",
        "device_memory_ratio": "peak_device_mb",
    }
    return {
        ratio: figures[name] / baseline[name] for ratio, name in names.items() if baseline[name]
    }
