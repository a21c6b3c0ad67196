"""Measured and HYSPLIT data, at default settings."""

import pytest

import jaxrecon
from real_data import WEATHER, locate_etex, score_twins, share_near_the_truth

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize("weather", WEATHER)
def test_etex(weather):
    found = jaxrecon.summarise(locate_etex(weather))
    low, median, high = (10**value for value in found["parameters"]["log10_amount"]["quantiles"])
    assert found["converged"]
    assert 340 / 1.6 < median < 340 * 1.6
    assert low < 340 < high < 10 * low
    assert found["time_origin"] == "1994-10-21T00:00:00Z"
    assert found["parameters"]["start_h"]["quantiles"][1] == pytest.approx(64, abs=3)


@pytest.mark.slow
def test_the_hysplit_twins(tmp_path):
    score = score_twins(tmp_path)
    assert score["converged"] == 30
    assert score["inside_90"] >= 24
    assert 10 <= score["inside_50"] <= 21
    assert score["bits"] >= 3


@pytest.mark.usefixtures("data")
@pytest.mark.slow
def test_the_history_of_etex():
    result = locate_etex("era40", "profile")
    low, median, high = 10 ** result["summary"]["quantiles"].sel(parameter="log10_amount").values
    assert result.attrs["converged"]
    assert 340 / 1.5 < median < 340 * 1.5
    assert low < 340 < high
    assert share_near_the_truth(result) > 0.7
