"""Batches on one machine: names, seeds, the table, sharing, and what is done again."""

import json
import os
import pty
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxrecon
from jaxrecon.analysis import spread
from jaxrecon.analysis.sources import packing
from jaxrecon.batches.items import items_of
from jaxrecon.bench.timing import compilations
from jaxrecon.simulate.scalable import comb_lines, comb_spectrum
from small_case import small_case, small_fields, small_samples, write_small_cases
from test_commands import run


def scaled(factor, fields=None):
    samples = small_samples()
    return small_case(samples.assign(value=factor * samples["value"]), fields)


def test_files_with_one_name_get_folders_of_their_own(tmp_path):
    files = ["a/x.spe", "b/x.spe", "b/x.csv", "b/y.spe", "b/y.spe.gz", "b/deep/z"]
    for file in files:
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch()
    wanted = ["a/x", "b/deep/z", "b/x.csv", "b/x.spe", "b/y", "b/y.spe.gz"]
    for inputs in (tmp_path, [tmp_path / file for file in [*files[::-1], "a/../a/x.spe"]]):
        assert [item.name for item in items_of(inputs, None)] == wanted


def test_no_file_of_a_folder_is_passed_over(tmp_path):
    for file in ("in/a.spe", "in/result.nc", "in/peaks.csv", "in/out/x.txt", "other/b.spe"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch()
    (tmp_path / "in/linked").symlink_to(tmp_path / "other")
    (tmp_path / "other/back").symlink_to(tmp_path / "in")
    items = items_of(tmp_path / "in", tmp_path / "in/out")
    assert [item.name for item in items] == ["a", "linked/b"]


def test_a_name_that_is_not_text(tmp_path):
    comb_spectrum(250).to_series().to_csv(tmp_path / os.fsdecode(b"caf\xe9.csv"), header=["counts"])
    (tmp_path / os.fsdecode(b"caf\xe8.csv")).touch()
    assert list(jaxrecon.batch(tmp_path, tmp_path / "out")["status"]) == ["failed", "done"]


def test_a_later_batch_does_not_replace_another_file_s_results(tmp_path):
    first, second = (write_small_cases(tmp_path / month, 1)[0] for month in ("jan", "feb"))
    second.write_text(second.read_text().replace("1e14", "2e14"))
    jaxrecon.batch(first, tmp_path / "out", reports=False)
    before = (tmp_path / "out/0/result.nc").read_bytes()
    assert f"holds the results of {first}" in jaxrecon.batch(second, tmp_path / "out")["error"][0]
    assert (tmp_path / "out/0/result.nc").read_bytes() == before


@pytest.mark.parametrize(
    ("inputs", "options", "error"),
    [
        ([], {}, "0 inputs"),
        ({"../up": "x.spe"}, {}, "cannot name a folder"),
        ([3.0], {}, "is a float"),
        ("case.toml", {"fwhm": 1.0}, "No input is a spectrum"),
        ("x.spe", {"colour": 1}, "no option colour"),
        ("x.spe", {"batch_size": 0}, "Give 1 or more"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(inputs, options, error, tmp_path):
    with pytest.raises(jaxrecon.InputError, match=error):
        jaxrecon.batch(inputs, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_user_s_own_summary_is_not_replaced(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(jaxrecon.InputError, match="would replace this file"):
        jaxrecon.batch([small_case()], tmp_path)
    assert (tmp_path / "summary.csv").read_text() == "mine"


def test_order_batch_size_and_progress_change_nothing():
    cases, seen = {"a": scaled(1), "b": scaled(1), "c": scaled(2), "d": scaled(3)}, []
    one = jaxrecon.batch(cases, seed=4, batch_size=1)
    backwards = dict(list(cases.items())[::-1])
    many = jaxrecon.batch(backwards, seed=4, batch_size=3, progress=lambda *of: seen.append(of))
    pd.testing.assert_frame_equal(one, many[::-1].reset_index(drop=True), check_exact=True)
    assert seen == [(number, 4, False) for number in (1, 2, 3, 4)]
    assert one["log_evidence"].nunique() == one["seed"].nunique() == 4
    alone = jaxrecon.locate(cases["c"], seed=int(one["seed"][2]))
    assert alone.attrs["log_evidence"] == one["log_evidence"][2]
    assert jaxrecon.batch({"a": scaled(1)}, seed=5)["seed"][0] != one["seed"][0]


def test_new_data_compile_nothing_and_shared_fields_are_packed_once(tmp_path):
    jaxrecon.batch([scaled(1)])
    fields, files = small_fields(), write_small_cases(tmp_path, 4)
    for inputs in ([scaled(factor, fields) for factor in (1, 10, 1.1, 11)], files):
        with (
            compilations("backend_compile_duration") as compiled,
            mock.patch.object(packing, "_dense", wraps=packing._dense) as packed,
        ):
            rows = jaxrecon.batch(inputs)
        assert (len(compiled), packed.call_count) == (0, 1)
        assert (rows["status"] == "done").all()
        assert rows["amount"][1] > 1.3 * rows["amount"][0]


def test_the_command_goes_past_bad_files_and_never_serves_a_stale_result(tmp_path):
    files, out = write_small_cases(tmp_path / "in", 3), tmp_path / "in/out"
    (tmp_path / "in/=1+1.toml").write_text("samples = 3")

    def made_again(*options):
        before = {path: path.stat().st_ino for path in out.glob("*/summary.json")}
        outcome = run("batch", tmp_path / "in", "--out", out, *options)
        assert outcome.exit_code == 2
        assert "4 in all: 3 done, 1 failed." in outcome.stdout
        assert "=1+1.toml" in outcome.stderr
        after = sorted(out.glob("*/summary.json"))
        return "".join(path.parent.name for path in after if before.get(path) != path.stat().st_ino)

    assert made_again("--no-reports") == "012"
    table = pd.read_csv(out / "summary.csv", dtype={"name": str}, index_col="name")
    assert table["status"].to_dict() == dict.fromkeys("012", "done") | {"'=1+1": "failed"}
    summary = json.loads((out / "1/summary.json").read_text())
    assert table["log_evidence"]["1"] == pytest.approx(summary["log_evidence"])
    assert made_again("--no-reports") == ""

    small_samples().to_csv(tmp_path / "in/1.csv", index=False)
    (out / "2/result.nc").write_bytes(b"cut short")
    assert made_again("--no-reports") == "12"
    files[0].write_text(files[0].read_text().replace("1e14", "2e14"))
    assert made_again("--no-reports") == "0"
    (2 * small_fields()).assign_attrs(units="m-3").to_netcdf(tmp_path / "in/srs.nc")
    assert made_again("--no-reports") == "012"
    assert made_again("--no-reports", "--seed", 1) == "012"


def test_inputs_in_memory_are_reused_only_if_their_values_are_the_same(tmp_path):
    def reused(case):
        return jaxrecon.batch([case], tmp_path, reports=False).attrs["num_reused"]

    changed = small_fields()
    changed[2, 3, 4, 5] *= 2
    coded = replace(small_case(), terms=[lambda parameters: -parameters["lon"]])
    cases = [scaled(1), scaled(1), scaled(1.01), scaled(1.01, changed), scaled(1.01, changed)]
    assert list(map(reused, [*cases, coded, coded])) == [0, 1, 0, 0, 1, 0, 0]


def test_spectra_with_reports_and_a_bar_that_shows_the_time_left(tmp_path):
    for seed in range(4):
        (tmp_path / f"day{seed}").mkdir()
        comb_spectrum(250, seed).to_series().to_csv(
            tmp_path / f"day{seed}/s.csv", header=["counts"]
        )
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "jaxrecon", "batch", tmp_path, "--out", tmp_path / "out"]
    settings = {"stderr": theirs, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen([*command, "--range", "420", "500"], **settings) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # The terminal has closed.
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert process.returncode == 0, shown
    assert re.search(rb"4/4.* \d:\d\d:\d\d left", shown)
    for seed, count in enumerate(pd.read_csv(tmp_path / "out/summary.csv")["num_peaks"]):
        peaks = pd.read_csv(tmp_path / f"out/day{seed}/s/peaks.csv")
        assert len(peaks) == count
        sure = peaks["energy"][peaks["probability"] > 0.99]
        np.testing.assert_allclose(sure, list(comb_lines(250))[1:], atol=0.3)
    assert (tmp_path / "out/day2/s/report.html").exists()
    with xr.open_datatree(tmp_path / "out/day2/s/result.nc") as result:
        assert result.attrs["kind"] == "spectrum"


@pytest.mark.parametrize(("free", "widest"), [(1e9, 8), (2e4, 1)])
def test_an_accelerator_takes_many_runs_pieces_in_one_vmap_within_its_memory(
    free, widest, monkeypatch
):
    monkeypatch.setattr(spread, "on_cpu", lambda: False)
    monkeypatch.setattr(spread, "free_memory", lambda: free)
    work = spread.Spread(lambda item, own, table: table[:1000] * own["factor"] + item)
    tables, sizes = [jnp.arange(1e5), -jnp.arange(1e5)], []
    run_lanes = work._run

    def counted(lanes, common, size):
        sizes.append(size)
        return run_lanes(lanes, common, size)

    def one_run(number):
        with spread.gathering():
            own = {"factor": np.asarray(number, "f4")}
            return work([np.asarray(0.5, "f4")], own, tables[number % 2])[0]

    monkeypatch.setattr(work, "_run", counted)
    with ThreadPoolExecutor(12) as pool:
        with work._running:  # The card is busy, so the pieces queue.
            results = pool.map(one_run, range(12))
            while sum(map(len, list(work._waiting.values()))) < 12:
                time.sleep(0.01)
        for number, result in enumerate(results):
            np.testing.assert_array_equal(result, tables[number % 2][:1000] * number + 0.5)
    assert max(sizes) == widest
    assert len(sizes) == (2 if widest == 8 else 12)


def test_fields_are_arguments_and_never_compiled_in():
    model = jaxrecon.source_model(small_case())
    traced = jax.make_jaxpr(lambda model, x: model(x))
    constants = traced(jax.tree.map(jnp.asarray, model), jnp.zeros(model.dim)).consts
    assert sum(np.size(one) for one in constants) < 100
