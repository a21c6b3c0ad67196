"""Real kills, lost workers and a full disk. Nothing is lost, and nothing stale is served."""

import json
import resource
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr

import jaxrecon
from jaxrecon import sampling
from jaxrecon.analysis import checkpoints
from jaxrecon.simulate.scalable import comb_spectrum
from small_case import small_case, small_samples, write_small_case, write_small_cases
from test_commands import run

COMMAND = [sys.executable, "-m", "jaxrecon"]


@contextmanager
def started(*command, **settings):
    with subprocess.Popen(list(map(str, command)), **settings) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, *processes):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        assert [process.poll() for process in processes] == [None] * len(processes)
        time.sleep(0.005)
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def evidences(out):
    return list(pd.read_csv(out / "summary.csv")["log_evidence"])


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    files = write_small_cases(tmp_path_factory.mktemp("cases"), 12)
    return files[0].parent, pytest.approx(list(jaxrecon.batch(files)["log_evidence"]), abs=1e-8)


def test_a_killed_batch_goes_on_from_what_is_done(cases, tmp_path):
    folder, uninterrupted = cases
    arguments = "batch", folder, "--out", tmp_path, "--no-reports", "--batch-size", 2
    with started(*COMMAND, *arguments) as process:
        wait_for(lambda: len(list(tmp_path.glob("*/.done.json"))) > 1, process)
        writers = psutil.Process(process.pid).children()
    assert process.returncode == -signal.SIGKILL
    wait_for(lambda: all(map(has_ended, writers)))
    done = {path: path.stat().st_ino for path in tmp_path.glob("*/.done.json")}
    assert len(done) < 12
    assert set(pd.read_csv(tmp_path / "summary.csv")["status"]) == {"pending"}

    outcome = run(*arguments)
    assert f"12 done. An earlier run had finished {len(done)}." in outcome.stdout
    assert {path: path.stat().st_ino for path in done} == done
    assert evidences(tmp_path) == uninterrupted
    assert not list(tmp_path.glob("*/.partial*"))


def test_a_cluster_loses_a_worker_and_no_item(cases, tmp_path):
    (folder, on_one_machine), file, out = cases, tmp_path / "scheduler.json", tmp_path / "out"
    dask = sys.executable, "-m", "dask"
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    local += "--scheduler-file", file
    with ExitStack() as stack:
        scheduler = stack.enter_context(started(*dask, "scheduler", "--port", 0, *local))
        wait_for(lambda: file.exists() and file.read_text().endswith("}"), scheduler)
        address = json.loads(file.read_text())["address"]
        worker = *dask, "worker", "--no-nanny", "--nthreads", 1, "--local-directory", tmp_path
        workers = [stack.enter_context(started(*worker, *local)) for _ in range(2)]
        arguments = "batch", folder, "--out", out, "--no-reports", "--scheduler", address
        client = stack.enter_context(started(*COMMAND, *arguments))

        def both_work():
            loaded = [psutil.Process(one.pid).memory_maps() for one in workers]
            busy = all(any("jaxlib" in part.path for part in own) for own in loaded)
            return busy and list(out.glob("*/.done.json"))

        assert len(wait_for(both_work, client, *workers)) < 10
        workers[0].kill()
        assert client.wait(300) == 0
        assert evidences(out) == on_one_machine
        assert "An earlier run had finished 12." in run(*arguments).stdout
    outcome = run(*arguments)
    assert outcome.exit_code == 2
    assert "no Dask scheduler answers there" in outcome.stderr


def test_a_killed_run_resumes_to_the_identical_result(tmp_path):
    case = write_small_case(tmp_path)
    script = f"""
import time, jaxrecon
with jaxrecon.checkpoint({str(tmp_path / "out")!r}, after=0):
    jaxrecon.locate(
        jaxrecon.load_case({str(case)!r}),
        progress=lambda step: step == "Sampling" and (print(flush=True), time.sleep(300)),
    )
"""
    with started(sys.executable, "-c", script, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
    pieces = sorted((tmp_path / "out/.checkpoint").glob("*.npz"))
    assert len(pieces) > 2
    pieces[0].write_bytes(pieces[0].read_bytes()[:200])

    assert "went on from the checkpoint" in run("locate", case, "--out", tmp_path / "out").stdout
    assert "checkpoint" not in run("locate", case, "--out", tmp_path / "whole").stdout
    assert not (tmp_path / "out/.checkpoint").exists()
    resumed, whole = (xr.load_datatree(tmp_path / name / "result.nc") for name in ("out", "whole"))
    xr.testing.assert_identical(resumed, whole)


def interrupted(folder, call):
    with pytest.raises(KeyboardInterrupt), jaxrecon.checkpoint(folder, after=0):
        result = call()
        raise KeyboardInterrupt
    return result


def annealed(centre):
    """The centres are a constant of the program, and no argument of it."""
    centres = np.linspace(0, centre, 3000)
    return jaxrecon.anneal(sampling.StandardNormal(1), lambda x: -((x - centres) ** 2).mean())


CALLS = {
    "spectrum": lambda changed: jaxrecon.fit_spectrum(comb_spectrum(250, changed)),
    "data": lambda changed: jaxrecon.locate(
        small_case(small_samples().assign(threshold=0.3 + changed / 100))
    ),
    "prior": lambda changed: jaxrecon.locate(
        small_case(amount=(1e11, 1e14 * (1 + changed))),
        method="published",
    ),
    "model": annealed,
}


@pytest.mark.parametrize("what", CALLS)
def test_a_checkpoint_serves_the_same_run_and_no_other(what, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_WORTH_KEEPING", 0)
    call = CALLS[what]
    first = interrupted(tmp_path, lambda: call(0))
    num_pieces = len(list(tmp_path.glob(".checkpoint/*.npz")))
    with pytest.raises(KeyboardInterrupt), jaxrecon.checkpoint(tmp_path) as same:
        xr.testing.assert_identical(call(0), first)
        raise KeyboardInterrupt
    with jaxrecon.checkpoint(tmp_path) as other:
        assert not call(1)["posterior"].equals(first["posterior"])
    assert (same.num_reused, other.num_reused) == (num_pieces, 0)
    assert num_pieces > 0


def test_one_checkpoint_tells_apart_two_values_of_a_global(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_WORTH_KEEPING", 0)
    centre = [0.0]

    def log_likelihood(x):
        return -((x - centre[0]) ** 2).sum() / 2

    def mean(value):
        centre[0] = value
        result = jaxrecon.anneal(sampling.StandardNormal(1), log_likelihood, method="published")
        return float(result["posterior"]["x0"].mean())

    first, second = interrupted(tmp_path, lambda: (mean(0.0), mean(2.0)))
    with jaxrecon.checkpoint(tmp_path) as kept:
        assert mean(0.0) == first != second
    assert kept.num_reused


@pytest.mark.parametrize("command", ["locate", "batch"])
def test_a_full_disk_is_named_and_leaves_the_earlier_files_whole(command, tmp_path):
    arguments = command, write_small_case(tmp_path), "--out", tmp_path / "out"

    def results():
        return {path: path.read_bytes() for path in tmp_path.glob("out/**/re*.*")}

    assert run(*arguments).exit_code == 0
    before, limits = results(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        outcome = run(*arguments, "--seed", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome.exit_code == 2
    assert "the disk is full" in outcome.stderr
    assert results() == before
    assert len(before) == 2
