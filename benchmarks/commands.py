"""Whole commands: one with nothing cached, then one on a different input of similar size."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from reference_cases import data_folder, reference_case


def measure(arguments, cache):
    command = [Path(sys.executable).with_name("jaxrecon"), *arguments]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    before, start = len(list(cache.glob("*-cache"))), time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, gigabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
    compiled, code = len(list(cache.glob("*-cache"))) - before, os.waitstatus_to_exitcode(status)
    return (
        f"{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU s, {gigabytes:.2f} GB, "
        f"{compiled} compiled" + (f", exit {code}" if code else "")
    )


def pairs():
    yield "demo", [["demo"]] * 2
    if "JAXRECON_TEST_DATA" not in os.environ:
        return
    for kind in ("prompt", "network"):
        cases = [reference_case(kind, seed, "build/cases") for seed in (1, 5)]
        yield kind, [["locate", case / "case.toml"] for case in cases]
    source, iaea = data_folder() / "source", data_folder() / "spectra/iaea1995"
    tables = sorted((source / "twin/cases").glob("[0-9]*.csv"))[:2]
    yield "HYSPLIT", [["locate", source / "twin/case.toml", "--samples", one] for one in tables]
    yield "ETEX", [["locate", source / "etex/case.toml"]] * 2
    spectra = [["spectrum", iaea / f"{name}.csv"] for name in ("ADD1N3", "STRAIGHT")]
    yield "400-630 keV", [[*whole, "--range", "400", "630"] for whole in spectra]
    yield "8,192 channels", spectra


if __name__ == "__main__":
    print("| Input | First | Second |\n| --- | --- | --- |")
    for name, commands in pairs():
        with tempfile.TemporaryDirectory() as work:
            out, cache = ["--out", Path(work, "out")], Path(work, "cache")
            first, second = (measure([*arguments, *out], cache) for arguments in commands)
        print(f"| {name} | {first} | {second} |", flush=True)
