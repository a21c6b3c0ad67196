"""Events, users' terms and users' release models, against quadrature."""

from dataclasses import replace

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxrecon
from jaxrecon import Event, InputError, locate, summarise
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.source import Release, Uniform
from small_case import (
    HOURS,
    at,
    concentrations,
    disagreements,
    overlaps,
    prior_draws,
    published_log_likelihood,
    small_case,
    small_samples,
    uniform_draws,
    weighed,
    write_small_case,
)


class Yield(eqx.Module):
    log10_amount: jnp.ndarray
    sd: jnp.ndarray

    def __call__(self, parameters):
        return -(((parameters["log10_amount"] - self.log10_amount) / self.sd) ** 2) / 2


class TwoPuffs(Release):
    """Half of the amount at once, and half over the hour that begins `gap_h` later."""

    def priors(self):
        return {"gap_h": Uniform(1.0, 4.0)}

    def response(self, sensitivity, site, parameters):
        start = parameters["start_h"]
        later = sensitivity.integral(site, start + parameters["gap_h"], jnp.asarray(1.0))
        return (sensitivity.at(site, start) + later) / 2


def log_ellipse(draws, lon, lat, major, minor, strike):
    """From great-circle distances and bearings."""
    turn, here, there = np.radians(draws["lon"] - lon), np.radians(lat), np.radians(draws["lat"])
    east = np.sin(turn) * np.cos(there)
    north = np.cos(here) * np.sin(there) - np.sin(here) * np.cos(there) * np.cos(turn)
    km, angle = (
        6371 * np.arcsin(np.hypot(east, north)),
        np.arctan2(east, north) - np.radians(strike),
    )
    sds = stats.chi(2).ppf(0.9)
    return stats.norm.logpdf(km * np.cos(angle), 0, major / sds) + stats.norm.logpdf(
        km * np.sin(angle), 0, minor / sds
    )


def test_an_event_multiplies_in(tmp_path):
    draws, amounts = prior_draws(uniform_draws(4))
    samples = published_log_likelihood(small_samples(), concentrations(draws, amounts))
    samples[draws["start_h"] < 4.5] = -np.inf
    case = write_small_case(
        tmp_path,
        "[event]\nlon = -346.5\nlat = 42.0\nsemi_major_km = 90\nsemi_minor_km = 30\nstrike = 60\n"
        "time = 2020-03-01T05:30:00+01:00",
    )
    result = locate(jaxrecon.load_case(case))
    right, wrong = (
        weighed(draws, samples + log_ellipse(draws, 13.5, 42, 90, 30, strike))
        for strike in (60, 30)
    )
    assert disagreements(summarise(result), right) == {}
    assert "sd lon" in disagreements(summarise(result), wrong)
    jaxrecon.save(result, tmp_path / "out")
    assert "semi_major_km = 90" in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
def test_a_sharp_event_is_a_site_that_keeps_the_transports_misplacement():
    """Its evidence is the site's, times the prior's density there and its share of time."""
    case = small_case(model_error=None)
    sites = pd.DataFrame({"name": ["A", "B"], "lon": [13.0, 17], "lat": 42.5, "time": at(3)})
    plain = summarise(locate(replace(case, sites=sites)))["sites"]
    event = Event(13, 42.5, 1.0, time=at(3))
    result = locate(replace(case, event=event, sites=sites))
    found = summarise(result)
    area = 6371**2 * np.radians(8) * np.ptp(np.sin(np.radians([40, 46])))
    log_event = np.log(9 / HOURS / area)
    assert found["log_evidence"] == pytest.approx(plain["A"]["log_evidence"] + log_event, abs=0.05)
    assert found["sites"]["no source"]["log_evidence"] == pytest.approx(
        plain["no source"]["log_evidence"] + log_event, abs=0.06
    )
    assert found["sites"]["B"]["probability"] < 1e-30
    assert abs(result["posterior"]["lat"] - 42.5).max() < 0.03
    assert result["particles"]["start_h"][result["particles"]["log_weight"] > -np.inf].min() >= 3


def test_a_users_term_and_release_model():
    u = uniform_draws(5)
    draws, first = prior_draws(u)
    draws["gap_h"] = 1 + 3 * u[4]
    later = draws["start_h"] + draws["gap_h"]
    amounts = (first + 10 ** draws["log10_amount"][:, None] * overlaps(later, later + 1)) / 2
    log_likelihood = published_log_likelihood(small_samples(), concentrations(draws, amounts))
    others = -(((draws["log10_amount"] - 12.8) / 0.2) ** 2 + draws["gap_h"]) / 2
    exact = weighed(draws, log_likelihood + others)
    terms = [Yield(jnp.asarray(12.8), jnp.asarray(0.2)), lambda source: -source["gap_h"] / 2]
    found = summarise(locate(replace(small_case(), release=TwoPuffs(), terms=terms)))
    assert disagreements(found, exact) == {}
    assert "log_evidence" in disagreements(found, weighed(draws, log_likelihood))


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"lon": 30, "lat": 42, "semi_major_km": 9}, "the event, at 30 E, 42 N, is outside"),
        ({"time": at(13)}, "event.time is after"),
        ({"lon": 12, "lat": 42}, "needs lon, lat and semi_major_km"),
        ({"lon": 12, "lat": 42, "semi_major_km": 9, "semi_minor_km": 4}, "no strike"),
        ({"lon": 12, "lat": 42, "semi_major_km": 9, "confidence": 90}, "confidence is 90"),
    ],
)
def test_bad_events(event, message):
    with pytest.raises(InputError, match=message):
        locate(replace(small_case(), event=Event(**event)))


def test_a_users_release_may_outlast_the_prior():
    model = prepare(replace(small_case(time=at(3), lon=13, lat=42), release=TwoPuffs())).model
    source, found = model.source(jnp.zeros(2))
    amounts = 10 ** float(source["log10_amount"]) * np.array([[0, 0, 0, 2, 0, 1, 1, *[0] * 5]]) / 4
    np.testing.assert_allclose(
        found[:6], concentrations({"lon": 13, "lat": 42}, amounts)[0], rtol=1e-4
    )


def test_bad_terms():
    for term, message in {
        (lambda source: source["longitude"]): "asks for the parameter 'longitude'. Use lat, ",
        (lambda source: source["lon"] * jnp.ones(2)): r"shape \(2,\)",
    }.items():
        with pytest.raises(InputError, match=message):
            prepare(replace(small_case(), terms=[term]))
