"""The reference cases against the independent oracle."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import jaxrecon
from jaxrecon import Sampler, locate, summarise
from reference_cases import reference_case, straightened_answer
from small_case import disagreements

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def solved(data, tmp_path_factory):
    cache = {}

    def solve(kind):
        if kind not in cache:
            folder = reference_case(kind, 1, tmp_path_factory.mktemp("reference"))
            cache[kind] = jaxrecon.load_case(folder / "case.toml"), straightened_answer(folder)
        return cache[kind]

    return solve


@pytest.mark.parametrize("kind", ["prompt", "network"])
def test_thirty_seeds_agree_with_the_oracle_and_their_own_errors(solved, kind):
    case, answer = solved(kind)
    runs = [summarise(locate(case, seed=seed)) for seed in range(30)]
    assert [disagreements(run, answer) for run in runs] == [{}] * 30
    values, errors = np.transpose(
        [(run["log_evidence"], run["log_evidence_error"]) for run in runs]
    )
    chi2 = (((values - np.average(values, weights=errors**-2)) / errors) ** 2).sum()
    assert 1e-3 < stats.chi2.cdf(chi2, 29) < 1 - 1e-3


@pytest.fixture(scope="module")
def blurred(solved):
    """A run of ten stages from a blurred reference, and how much its moves raise the efficiency."""
    case, _ = solved("network")
    moved, unmoved = (
        locate(replace(case, sampler=Sampler(target, num_stages=stages, reference_blur=5)))
        for stages, target in ((10, 0.03), (1, 1.0))
    )
    efficiency = [result.attrs["ess"] / result.attrs["num_chains"] for result in (moved, unmoved)]
    return moved, efficiency[0] / efficiency[1]


def test_ten_stages_of_moves_make_up_for_a_blurred_reference(solved, blurred):
    moved, gain = blurred
    assert moved.attrs["num_stages"] == 10
    assert disagreements(summarise(moved), solved("network")[1]) == {}
    assert gain > 5


@pytest.mark.xfail(reason="five moves a stage gain only about eightfold", strict=True)
def test_ten_stages_raise_the_efficiency_twentyfold(blurred):
    assert blurred[1] > 20


def test_published_says_that_it_has_collapsed(solved):
    assert not locate(solved("network")[0], method="published").attrs["converged"]
