"""Measure jaxrecon beside the public peers, and print Markdown tables.

    pip install -e '.[bench]'
    python benchmarks/peers.py --json build/peers.json --plots build/plots

The `source` and `spectrum` sections need JAXRECON_TEST_DATA. A JSON file that exists is added to,
so one section or sampler can be measured again; a bare `--only` prints and draws it as it is.

No peer conflicts with jaxrecon, but JAXNS brings a nightly TensorFlow Probability. To keep that
apart, install the extra in a second environment and name its interpreter with `--peer-python`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from comparison import dream, hard, record, source, spectrum, tables
from comparison.worker import OURS, call
from reference_cases import data_folder

SECTIONS = {"source": source, "dream": dream, "hard": hard, "spectrum": spectrum}


def absolute(path):
    return Path(path).absolute()  # Not resolved: a Python's link leads out of its environment.


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="*", choices=SECTIONS, default=list(SECTIONS), help="sections to measure")
    add("--samplers", nargs="+", metavar="NAME", help="measure only these, such as jaxrecon jaxns")
    add("--skip", nargs="+", metavar="NAME", default=[], help="samplers to leave out")
    add("--quick", action="store_true", help="fewer problems and shorter runs: rough figures")
    add("--json", type=absolute, metavar="FILE", help="written after each measurement")
    add("--plots", type=absolute, metavar="DIR")
    add("--peer-python", default=sys.executable, metavar="PATH")
    add("--cases", nargs="+", metavar="KIND:SEED", help="default: prompt:5 network:5")
    add("--cap", type=float, help="seconds for dynesty or nautilus on a case (default: 120)")
    add("--work", type=absolute, default="build/cases", help="keeps the cases and their oracles")
    options = parser.parse_args()
    options.cases = options.cases or ["prompt:5", "network:5"][: 1 if options.quick else 2]
    options.cap = options.cap or (10 if options.quick else 120)
    if os.sep in options.peer_python:
        options.peer_python = str(absolute(options.peer_python))

    if {"source", "spectrum"} & set(options.only):
        if "JAXRECON_TEST_DATA" not in os.environ:
            parser.error("set JAXRECON_TEST_DATA, or use --only dream hard")
        os.environ["JAXRECON_TEST_DATA"] = str(data_folder())
    known = {job.sampler for section in SECTIONS.values() for job in section.jobs(options)}
    if unknown := {*options.skip, *(options.samplers or ())} - known:
        parser.error(f"no samplers {sorted(unknown)}; choose from {sorted(known)}")
    options.samplers = set(options.samplers or known) - set(options.skip)
    if not shutil.which(options.peer_python):
        parser.error(f"--peer-python: cannot run {options.peer_python}")
    if options.only and record.load(options.json).get("hardware") != record.hardware():
        parser.error(f"{options.json} is not a record from this hardware; name a new file")
    return options


def attempt(job, python):
    try:
        return job.measure(python)
    except subprocess.TimeoutExpired as error:
        return {"error": f"no result in {error.timeout:.0f} s"}
    except subprocess.CalledProcessError as error:
        print(error.stderr, file=sys.stderr)
        return {"error": (error.stderr.strip() or f"exit {error.returncode}").splitlines()[-1]}
    except ValueError as error:
        return {"error": f"unreadable result: {error}"}


def measure(options, results):
    options.work.mkdir(parents=True, exist_ok=True)
    os.chdir(options.work)  # JAXNS leaves a log file where it runs.
    pythons = {sys.executable, options.peer_python}
    versions = {python: call("comparison.worker:versions", python) for python in pythons}
    for job in (job for name in options.only for job in SECTIONS[name].jobs(options)):
        if job.sampler not in options.samplers:
            continue
        python = sys.executable if job.sampler.startswith(OURS) else options.peer_python
        print(f"{job.table}, {job.problem}, {job.sampler}: ", end="", file=sys.stderr, flush=True)
        start = time.perf_counter()
        row = {"table": job.table, "problem": job.problem, "sampler": job.sampler}
        row |= attempt(job, python)
        row |= {"quick": options.quick, "date": f"{datetime.now(UTC):%Y-%m-%dT%H:%MZ}"}
        row["job_seconds"] = round(time.perf_counter() - start)
        print(row.get("error", f"{row['job_seconds']} s"), file=sys.stderr)
        record.add(results, row, versions[python])
        if options.json:
            record.save(results, options.json)


if __name__ == "__main__":
    options = parse()
    results = record.load(options.json)
    measure(options, results)
    print("Hardware: {cpu}; cores: {cores}; {memory_gb} GB.".format(**results["hardware"]))
    if any(row["quick"] for row in results["rows"]):
        print("Some or all of these are the rough figures of --quick.")
    for section in SECTIONS.values():
        for name, table in section.TABLES.items():
            if groups := tables.by_problem(results["rows"], name):
                print("\n" + tables.markdown(table, groups))
    if options.plots:
        from comparison.plots import draw  # Late: a child's peak memory starts from its parent's.

        draw(results, options.plots)
