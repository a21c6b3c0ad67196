"""Measured spectra with known lines."""

import pytest

from jaxrecon import Gibbs
from real_spectra import analyse, iaea_score, listed_peaks

pytestmark = pytest.mark.usefixtures("data")


def test_straight():
    score = iaea_score("STRAIGHT")
    assert score["converged"]
    assert score["hits"] >= 85
    assert score["false_hits"] <= 5
    assert 0.5 <= score["chi2_areas"] <= 1.5


@pytest.mark.parametrize("name", ["ADD1N1", "ADD1N3"])
@pytest.mark.slow
def test_doublets(name):
    score = iaea_score(
        name, sampler=Gibbs(max_sweeps=600)
    )  # The X-rays would take most of a minute.
    assert score["strong_pairs_resolved"] >= 8
    assert score["false_hits"] <= 6


@pytest.mark.slow
def test_high_tails():
    score = iaea_score("DISTORT")
    assert score["hits"] >= 80
    assert score["false_hits"] <= 8


@pytest.mark.parametrize(
    ("region", "clear"),
    [((400, 630), [404.9, 454.8, 462.0, 480.4, 487.1, 609.3]), ((2250, 2470), [2293.4, 2447.7])],
)
def test_the_paper_s_regions_of_uranium(region, clear):
    peaks = listed_peaks(analyse("uranium/Unbekannt.Spe", energy_range=region))
    for line in clear:
        assert (abs(peaks["energy"] - line) < peaks["fwhm"] / 2).sum() == 1
        assert (abs(peaks["energy"] - line) < peaks["fwhm"]).sum() == 1


def test_a_continuum_has_no_peaks():
    assert len(listed_peaks(analyse("sanderson/BKG2.CHN"))) <= 1


@pytest.mark.parametrize(
    ("name", "region", "strong"),
    [
        ("iaea2002/PITBIG.spe", (1160, 1430), [1182.5, 1284.6, 1343.1, 1419.3]),
        ("formats/LaBr.CNF", None, [1487, 2669]),
        ("formats/nai_detector.spe", None, [721]),
        ("xrf/Steel.spe", (300, 750), [454, 537, 627]),
    ],
)
@pytest.mark.slow
def test_strong_lines_are_single(name, region, strong):
    """They are given on each file's own scale."""
    result = analyse(name, energy_range=region, recalibrate=False)
    assert result.attrs["converged"]
    peaks = listed_peaks(result)
    for line in strong:
        distance = abs(peaks["energy"] - line) / peaks["fwhm"]
        near = peaks["area"][distance < 1.5]
        assert distance[near.idxmax()] < 0.2
        # Under LaBr's K-40 lie three weak lines of Bi-214, which show as one.
        assert len(near) <= 1 + ("LaBr" in name)
        assert near.max() > 0.9 * near.sum()
