"""`jaxrecon bench`: its sums, its output, and what it needs. No test depends on speed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.bench import Part, dream, evidence, gibbs, suite, timing
from jaxrecon.bench.plan import Row, plan
from jaxrecon.bench.table import as_table
from jaxrecon.cli import app
from jaxrecon.simulate.scalable import comb_lines, network_case

ROOT = Path(__file__).parents[1]
BARE = """
import importlib.metadata as metadata, sys

missing = "h5netcdf pydantic platformdirs SpecUtils beartype arviz"
sys.modules.update(dict.fromkeys(missing.split()))
if "bench" in sys.orig_argv:  # Recent Typers parse with it. The workers still go without.
    del sys.modules["pydantic"]
find = metadata.Distribution.from_name
metadata.Distribution.from_name = lambda name: find("absent" if name == "jaxrecon" else name)
"""


@pytest.fixture
def bare_python(tmp_path):
    """As on a GPU machine, which has only a checkout and the numerical packages."""
    (tmp_path / "sitecustomize.py").write_text(BARE)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}

    def run(*arguments):
        command = [sys.executable, *arguments]
        ended = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    return run


@pytest.fixture
def canned(monkeypatch):
    """Workers that report at once: seconds and memory in proportion to the size."""

    def report(rows, *_):
        sizes = [np.prod([n for n in row.arguments.values() if isinstance(n, int)]) for row in rows]
        memory = {"peak_host_mb": 500.0, "peak_device_mb": None}
        return {}, [{"status": "ok", "seconds": float(size)} | memory for size in sizes]

    monkeypatch.setattr(suite, "_in_new_process", report)


def bench(*arguments):
    return CliRunner().invoke(app, ["bench", *map(str, arguments)])


def test_the_command_runs_from_a_bare_checkout(bare_python):
    printed = bare_python("-m", "jaxrecon", "bench", "--only=likelihood", "--quick", "--json=-")
    report = json.loads(printed)
    assert report["machine"]["versions"]["jaxrecon"] == "not installed"
    assert [record["fresh_process"] for record in report["records"]] == [True, False]
    for record in report["records"]:
        num_batches = record["evaluations_per_s"] * record["seconds"] / record["batch"]
        assert num_batches == pytest.approx(round(num_batches))
    assert "11 samples, 6400 cells, published errors *" in as_table(report)


def test_the_gpu_tests_and_the_benchmarks_load_from_a_bare_checkout(bare_python):
    modules = {f"jaxrecon.bench.{row.measure.split('.')[0]}" for row in plan()}
    bare_python(
        "-c",
        "import sys; sys.path += ['tests', 'benchmarks'];"
        "import jaxrecon.cli.bench; assert 'jax' not in sys.modules;"
        f"import conftest, test_gpu, {', '.join(modules)};"
        "from jaxrecon import anneal, fit_spectrum, locate",
    )


def test_the_json_follows_the_table_unless_a_file_is_named(canned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, brace, rest = bench("--only", "scaling").stdout.partition("{")
    assert "x time" in table
    assert not list(tmp_path.iterdir())
    ratios = [record.get("time_ratio") for record in json.loads(brace + rest)["records"]]
    assert ratios == [None, 10, 10, None, 10]
    assert "{" not in bench("--json", "new/b.json").stdout
    assert len(json.loads(Path("new/b.json").read_text())["records"]) == len(plan())


@pytest.mark.parametrize("option", ["--only=nothing", "--json=.", "--json=file/b.json"])
def test_bad_options_are_refused_before_anything_runs(option, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(suite, "_in_new_process")
    Path("file").touch()
    assert bench(option).exit_code == 2


def test_every_part_can_be_asked_for_and_names_are_unique():
    assert all({row.part for row in plan([part], quick=True)} == {part} for part in Part)
    assert len({row.name for row in plan()}) == len(plan())


def test_a_process_that_fails_is_reported(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "absent")
    outcome = bench("--only", "paper")
    assert outcome.exit_code == 1
    assert "failed:" in outcome.stdout
    assert "absent" in outcome.stdout


def test_the_time_limit_stops_a_process_and_starts_no_more():
    rows = [Row(Part.dream, name, "dream.steps", {"dim": 100, "num_chains": 8}) for name in "ab"]
    report = suite.run_suite(rows, time_limit=0.01)
    assert [record["status"] for record in report["records"]] == ["out of time"] * 2
    assert "out of time" in as_table(report)


def test_a_call_that_compiles_is_not_counted_as_warm():
    seeds, double = [], jax.jit(lambda x: 2 * x)

    def call(seed):
        seeds.append(seed)
        return double(np.ones(1 + seed // 2))

    assert timing.timed(call, 3, len).summaries == [1, 2, 2]
    assert seeds == [0, 1, 2, 2, 3]
    assert timing.covered([(5, 6), (0, 3), (1, 2), (2.5, 4)]) == 5


@pytest.mark.parametrize(("exact", "square"), [(None, 0.01), (0.1, 0.05 / 3)])
def test_the_time_to_an_error_scales_with_its_square(exact, square):
    def run(seed):
        attrs = {"log_evidence": seed / 10, "log_evidence_error": 0.1, "converged": 1}
        return xr.DataTree(xr.Dataset(attrs=attrs))

    figures = evidence.time_to_error(run, 3, exact)
    runs_needed = figures["seconds_to_0.05"] / np.mean(figures["each_call_s"])
    assert runs_needed == pytest.approx(square / 0.05**2)


def test_dreams_chains_start_at_exact_draws():
    precision = -jax.jit(jax.hessian(dream.log_density))(np.zeros(4))
    covariance = np.cov(dream.exact_draws(np.random.default_rng(0), 100_000, 4).T)
    np.testing.assert_allclose(covariance, np.linalg.inv(precision), atol=0.02)


@pytest.mark.parametrize("on_cpu", [True, False])
def test_each_line_is_counted_once_over_all_chains(on_cpu, monkeypatch):
    """With independent draws in place of the sweep, each line's ESS is the number of draws."""
    rng = np.random.default_rng(0)

    def independent(keys, pieces, num_sweeps):
        present = np.isfinite(np.atleast_2d(pieces.lines))[:, None]
        return pieces, present * rng.normal(size=(*keys.shape, num_sweeps, present.shape[-1]))

    monkeypatch.setattr(gibbs, "_run_auto", independent)
    monkeypatch.setattr(gibbs, "on_cpu", lambda: on_cpu)
    figures = gibbs.auto_sweeps(False, 600, 8)
    draws_per_s = figures["sweeps_per_s"] / figures["windows"]
    assert figures["windows"] > 1
    assert figures["median_ess_per_s"] == pytest.approx(draws_per_s, rel=0.15)
    assert figures["least_ess_per_s"] == pytest.approx(draws_per_s, rel=0.4)


def test_the_inputs_have_the_sizes_asked_for():
    problem = prepare(network_case(25, 160, "6h"))
    assert problem.samples.sizes["sample"] == 25
    assert problem.domain.columns.count * problem.domain.rows.count == 160
    assert len(comb_lines(8000)) == 10 * len(comb_lines(800))
