"""Wall time and peak memory of whole commands: cold, then with their compiled code cached."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from reference_cases import data_folder


def measure(name, arguments, cache):
    command = [Path(sys.executable).with_name("jaxrecon"), *arguments]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    start = time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, gigabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
    code = os.waitstatus_to_exitcode(status)
    print(
        f"| {name} | {seconds:.1f} s | {gigabytes:.2f} GB | exit {code} |",
        flush=True,
    )


if __name__ == "__main__":
    jobs = {"demo": ["demo"]}
    if "JAXRECON_TEST_DATA" in os.environ:
        jobs |= {
            name: ["locate", data_folder() / "source" / name / "case.toml"]
            for name in ("twin", "etex")
        }
        straight = ["spectrum", data_folder() / "spectra/iaea1995/STRAIGHT.csv"]
        jobs |= {"STRAIGHT": straight, "its 400-630 keV": [*straight, "--range", "400", "630"]}
    for name, arguments in jobs.items():
        with tempfile.TemporaryDirectory() as work:
            for state in ("cold", "cached"):
                measure(
                    f"{name}, {state}",
                    [*arguments, "--out", Path(work, state)],
                    Path(work, "cache"),
                )
