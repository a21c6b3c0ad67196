"""Candidate sites, against quadrature."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import integrate, special, stats
from typer.testing import CliRunner

from jaxrecon import InputError, locate, read_sites, summarise
from jaxrecon.cli import app
from small_case import (
    HOURS,
    at,
    concentrations,
    disagreements,
    plain_answer,
    prior_draws,
    published_log_likelihood,
    small_case,
    small_fields,
    small_samples,
    uniform_draws,
    weighed,
    write_small_case,
)

SITES = pd.DataFrame(
    {
        "name": ["Near", "Far", "Late"],
        "lon": [12.6, 17.5 - 360, 13.0],
        "lat": [41.7, 45.2, 42.0],
        "weight": [1, 4, 1],
        "time": [None, None, at(8.5)],
    }
)


def site_answer(lon, lat, earliest=0):
    u = uniform_draws(4, 2**16)
    u[2] = (earliest + u[2] * (HOURS - earliest)) / HOURS
    draws, amounts = prior_draws(u)
    concentration = concentrations({"lon": lon, "lat": lat}, amounts)
    draws = {name: draws[name] for name in ("start_h", "log10_amount")}
    return weighed(draws, published_log_likelihood(small_samples(), concentration))


@pytest.fixture(scope="module")
def found():
    return summarise(locate(replace(small_case(), sites=SITES)))["sites"]


def test_each_hypothesis_has_its_own_evidence_amount_and_time(found):
    nothing = published_log_likelihood(small_samples(), np.zeros(6))
    exact = {
        "Near": site_answer(12.6, 41.7),
        "Far": site_answer(17.5, 45.2),
        "Late": site_answer(13, 42, 8.5),
        "somewhere else": plain_answer(),
        "no source": {"log_evidence": nothing, "parameters": {}},
    }
    assert list(found) == list(exact)
    for name, answer in exact.items():
        assert disagreements(found[name], answer) == {}, name
    log_evidence = [answer["log_evidence"] for answer in exact.values()]
    probability = special.softmax(np.log([1, 4, 1, 2, 2]) + log_evidence)
    assert [own["probability"] for own in found.values()] == pytest.approx(probability, rel=0.06)


def test_a_planted_error_is_caught(found):
    assert "log_evidence" in disagreements(found["Late"], site_answer(13, 42))


@pytest.mark.slow
def test_with_the_default_errors_all_are_in_one_measure():
    """The mean evidence of sites spread evenly over the prior is that of a source anywhere."""
    even = prior_draws(uniform_draws(4, 128))[0]
    sites = pd.DataFrame({"name": range(128), "lon": even["lon"], "lat": even["lat"]})
    table = locate(replace(small_case(model_error=None), sites=sites))["sites"].to_dataset()
    *each, anywhere, nothing = table["log_evidence"].values
    assert np.ptp(each) > 3
    assert np.log(np.exp(each).mean()) == pytest.approx(anywhere, abs=0.03)
    assert table["prior_probability"][-2:].values == pytest.approx(0.1)

    def background_alone(scale):
        y, lab = np.array([0.9, 1.3, 0.8]) + 0.15, np.array([0.2, 0.3, 0.2])
        quiet = max(scale / 2, 0.8 * 0.05 / 0.2)
        seen = stats.t.pdf(np.log(y / 0.2), 2, scale=np.hypot(quiet, lab / y)) / y
        unseen = stats.t.cdf(np.log(0.45 / 0.2), 2, scale=quiet) ** 3
        return seen.prod() * unseen * stats.lognorm.pdf(scale, 0.3)

    assert nothing == pytest.approx(np.log(integrate.quad(background_alone, 0.1, 9)[0]), abs=0.04)


def test_the_command_lists_and_draws_the_sites(tmp_path):
    case = write_small_case(tmp_path, keys='sites = "sites.csv"')
    (tmp_path / "sites.csv").write_text(
        "name,lon,lat,time,weight\n<b>$Plant_$,12.6,41.7,,\nTomorrow,13,42,2020-03-02,\n"
        "No source,,,,0\n"
    )
    done = CliRunner().invoke(app, ["locate", str(case), "--out", str(tmp_path / "out")])
    assert done.exit_code == 0, done.output
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["sites"]["<b>$Plant_$"]["probability"] > 0.7
    assert summary["sites"]["Tomorrow"]["log_evidence"] is None
    assert summary["sites"]["no source"]["probability"] == 0
    assert "Tomorrow" in " ".join(summary["warnings"])
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;$Plant_$" in page
    assert "somewhere else" in page
    assert "somewhere else" in done.output
    with xr.open_datatree(tmp_path / "out/result.nc") as stored:
        assert summarise(stored) == summary
        assert "sites" in json.loads(stored.attrs["input_hashes"])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffSites\n\nName;Lon;Lat;Prior weight;Time\nA;12,5;41,25;2;01.03.2020 04:30\n;;;;\n",
        "time,latitude,longitude,mag,id,weight\n2020-03-01T04:30:00.000Z,41.25,12.5,5.1,A,2\n",
        "site\tlong\tlat\theight\tprior\tdate\ttime\nA\t12.5\t41.25\t9\t2\t2020-03-01\t05:30+01:00\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "sites.csv").write_text(text)
    sites = read_sites(tmp_path / "sites.csv").sel(site="A")
    assert [sites[name].item() for name in ("lon", "lat", "weight")] == [12.5, 41.25, 2]
    assert sites["time"].values == at(4.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lon": [12, 25, 13]}, r"row 2 \(Far\): the site is outside the fields"),
        ({"lat": [41, 42, None]}, r"row 3 \(Late\): the site needs both"),
        ({"name": ["A", "B", "A"]}, r"row 3 \(A\): an earlier row has this name"),
        ({"weight": [1, -1, 1]}, "Far.*cannot be negative"),
        ({"weight": 0}, "no site has a weight above 0"),
        ({"time": ["soon", "", ""]}, "Near.*time is 'soon'"),
    ],
)
def test_bad_sites_are_named(change, message):
    with pytest.raises(InputError, match=message):
        locate(replace(small_case(), sites=SITES.assign(**change)))


def test_what_sites_cannot_go_with():
    with pytest.raises(InputError, match="unknown column 'wieght'"):
        locate(replace(small_case(), sites=SITES.rename(columns={"weight": "wieght"})))
    with pytest.raises(InputError, match=r"unknown column 'start_date'\. Rename it time"):
        locate(replace(small_case(), sites=SITES.rename(columns={"time": "Start date"})))
    with pytest.raises(InputError, match="sites need gridded fields"):
        locate(replace(small_case(lon=12, lat=42), sites=SITES))
    with pytest.raises(InputError, match="a case with sites has one source"):
        locate(replace(small_case(count=2), sites=SITES))


def test_a_site_with_nothing_left_to_infer():
    found = summarise(locate(replace(small_case(time=at(4), amount=2e12), sites=SITES)))["sites"]
    concentration = concentrations({"lon": 12.6, "lat": 41.7}, 2e12 * np.eye(HOURS)[[4]])
    exact = published_log_likelihood(small_samples(), concentration)
    assert found["Near"]["log_evidence"] == pytest.approx(exact[0], abs=1e-3)
    assert found["Late"]["log_evidence"] is None


@pytest.mark.slow
def test_a_sites_time_allows_for_the_transports_error_in_time():
    """Fields that point to one hour, and a site that cannot have released until just after it."""
    fields = small_fields().where(small_fields().time == at(4.5), 0)
    case = small_case(fields=fields, model_error=None)
    sites = SITES[:2].assign(lon=12.6, lat=41.7, time=[at(4), at(5.2)])
    prompt, late = locate(replace(case, sites=sites))["sites"]["log_evidence"].values[:2]
    assert -2.5 < late - prompt < -0.3
