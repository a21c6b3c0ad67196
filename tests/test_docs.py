"""The examples in the manual run."""

import re
from pathlib import Path

import jax

from jaxrecon.simulate.demo import write_demo


def run_page(name, tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs" / name).read_text(encoding="utf-8")
    monkeypatch.chdir(write_demo(tmp_path).parent)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        with jax.numpy_rank_promotion("allow"):  # The default, on which NumPyro relies.
            exec(example, names)
    assert (tmp_path / "my-result/report.html").exists()
    assert names["result"].attrs["converged"]
    return names


def test_the_python_page(tmp_path, monkeypatch):
    assert run_page("python.md", tmp_path, monkeypatch)["draws"].r_hat.max() < 1.1


def test_the_concentrations_page(tmp_path, monkeypatch):
    table = run_page("concentrations.md", tmp_path, monkeypatch)["table"]
    assert table.query("nuclide == 'Ba-140'")["value"].max() > 1000


def test_the_spectrum_page(tmp_path, monkeypatch):
    assert run_page("spectra.md", tmp_path, monkeypatch)["result"]["lines"]["upper_limit"] > 0
