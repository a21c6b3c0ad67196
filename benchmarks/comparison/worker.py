"""Each measurement has a process of its own: JAXNS switches on x64, and memory peaks only rise."""

import contextlib
import json
import os
import platform
import signal
import subprocess
import sys
from collections.abc import Callable
from importlib import import_module, metadata
from pathlib import Path
from typing import NamedTuple

OURS = "jaxrecon"
TIMEOUT = 900  # Seconds; only a measurement that hangs should meet it.


class Job(NamedTuple):
    """`measure(python)` gives the figures of one row of a table."""

    table: str
    problem: str
    sampler: str
    measure: Callable[[str], dict]


def call(name, python, /, **arguments):
    """The result of `module:function` in a fresh interpreter. Both ways, it all travels as JSON."""
    command = [python, "-B", "-m", "comparison.worker", name, json.dumps(arguments)]
    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    with subprocess.Popen(
        command,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            printed, errors = process.communicate(timeout=TIMEOUT)
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # PyDREAM's chains go too.
            raise
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command, printed, errors)
    return json.loads(printed.splitlines()[-1])


def versions():
    packages = {package.name.lower(): package.version for package in metadata.distributions()}
    return {"python": platform.python_version()} | dict(sorted(packages.items()))


if __name__ == "__main__":
    module, function = sys.argv[1].split(":")
    result = getattr(import_module(module), function)(**json.loads(sys.argv[2]))
    print("\n" + json.dumps(result, default=lambda number: number.item()))
