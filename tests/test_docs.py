"""The examples in the manual run."""

import re
from pathlib import Path

import jax

from jaxrecon.simulate.demo import write_demo


def test_the_python_page(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(write_demo(tmp_path).parent)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        with jax.numpy_rank_promotion("allow"):  # The default, on which NumPyro relies.
            exec(example, names)
    assert (tmp_path / "my-result/report.html").exists()
    assert names["result"].attrs["converged"]
    assert names["draws"].r_hat.max() < 1.1
