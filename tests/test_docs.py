"""The examples in the manual run."""

import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import stats

from jaxrecon.simulate.demo import write_demo

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("demo")).parent


@pytest.fixture
def run_in_demo(demo, tmp_path, monkeypatch):
    def run(name):
        monkeypatch.chdir(shutil.copytree(demo, tmp_path / "demo"))
        names = run_page(name)
        assert Path("my-result/report.html").exists()
        assert names["result"].attrs["converged"]
        return names

    return run


def run_page(name):
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        with jax.numpy_rank_promotion("allow"):  # The default, on which NumPyro relies.
            exec(example, names)
    assert names["result"].attrs["converged"]
    return names


def test_the_python_page(run_in_demo):
    assert run_in_demo("python.md")["result"]["sites"]["probability"].idxmax() == "Plant"


def test_the_concentrations_page(run_in_demo):
    table = run_in_demo("concentrations.md")["table"]
    assert table.query("nuclide == 'Ba-140'")["value"].max() > 1000


def test_the_spectrum_page(run_in_demo):
    assert run_in_demo("spectra.md")["result"]["lines"]["upper_limit"] > 0


def test_the_reports_page(run_in_demo):
    assert len(run_in_demo("reports.md")["regions"]["features"]) == 3
    assert Path("map.pdf").exists()


def test_every_link_leads_somewhere():
    def anchors(path):
        titles = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
        return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]

    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        text = page.read_text(encoding="utf-8")
        for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", text):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            assert not anchor or anchor in anchors(target), (page, anchor)


def test_the_batches_page(run_in_demo):
    assert list(run_in_demo("batches.md")["table"]["status"]) == ["done"] * 2


def test_the_embedding_page_and_the_calibration_of_its_inversions():
    names = run_page("embedding.md")
    assert names["draws"].r_hat["b"] < 1.1

    def uniformity(draws, truth):
        ranks = np.sum(draws < truth[:, None], axis=1)
        return stats.chisquare(np.bincount(ranks // 10, minlength=10)).pvalue

    assert len(names["truths"]) == 6
    for name, truth in jax.device_get(names["truths"]).items():
        draws = np.asarray(names["posteriors"][name])
        middle = np.median(draws, 1, keepdims=True)
        assert uniformity(draws, truth) > 1e-3
        assert uniformity(middle + 0.75 * (draws - middle), truth) < 1e-3
