"""Release histories, against Monte Carlo over the prior, closed forms and a known truth."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from scipy import special, stats

import jaxrecon
from jaxrecon import InputError, locate, summarise
from jaxrecon.analysis.nuts import bridge
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.simulate.network import START, Network
from small_case import (
    HOURS,
    concentrations,
    disagreements,
    overlaps,
    prior_draws,
    published_log_likelihood,
    small_case,
    small_samples,
    uniform_draws,
    weighed,
)

SITE = {"lon": 13.5, "lat": 42.25}


def misplaced_share(result, answer, amounts):
    """Of the mean history, with each draw's total taken as 1."""
    rates = result["posterior"]["rate"]
    exact = answer["weight"] @ (amounts / amounts.sum(1, keepdims=True))
    return abs((rates / rates.sum("time")).mean(["chain", "draw"]).values - exact).sum() / 2


def test_a_profile_at_a_known_site():
    """The process is drawn from its documented covariance, not from the model's basis."""
    u, hours = uniform_draws(1 + HOURS), np.arange(HOURS)
    values, vectors = np.linalg.eigh(np.exp(-(((hours[:, None] - hours) / 3) ** 2) / 2))
    process = (vectors * np.sqrt(values.clip(min=0))) @ stats.norm.ppf(u[1:].clip(1e-9))
    result = locate(small_case(release="profile", smoothing_h=3, **SITE))

    def answer(spread):
        amounts = (10 ** (11 + 3 * u[0]) * special.softmax(spread * process, 0)).T
        log_likelihood = published_log_likelihood(small_samples(), concentrations(SITE, amounts))
        return weighed({"log10_amount": 11 + 3 * u[0]}, log_likelihood), amounts

    assert result.attrs["converged"]
    assert disagreements(summarise(result), answer(3)[0], log_evidence=0.08) == {}
    assert misplaced_share(result, *answer(3)) < 0.04 < misplaced_share(result, *answer(0.5))
    amount = 10 ** result["posterior"]["log10_amount"]
    np.testing.assert_allclose(3600 * result["posterior"]["rate"].sum("time"), amount, rtol=1e-3)


def test_segments_at_an_unknown_site():
    u = uniform_draws(8)
    draws = prior_draws(u, "constant")[0]
    del draws["log10_rate"]
    draws["log10_amount"], length = 11 + 3 * u[3], draws["duration_h"] / 3
    shares = special.softmax(1.5 * stats.norm.ppf(u[5:].clip(1e-9)), 0)
    starts = draws["start_h"] + np.arange(3)[:, None] * length
    amounts = sum(
        (10 ** draws["log10_amount"] * share / length)[:, None] * overlaps(start, start + length)
        for start, share in zip(starts, shares, strict=True)
    )
    exact = weighed(
        draws, published_log_likelihood(small_samples(), concentrations(draws, amounts))
    )
    result = locate(small_case(release="profile"))
    assert disagreements(summarise(result), exact) == {}
    assert misplaced_share(result, exact, amounts) < 0.03


@pytest.mark.slow
def test_two_bursts_are_told_apart(tmp_path):
    rng = np.random.default_rng(0)
    network = Network.draw(rng)
    first = replace(network.releases(rng)[0], start=START + timedelta(hours=18), hours=6)
    second = replace(first, start=START + timedelta(hours=42))
    case = network.case([first, second], rng, release="profile", lon=first.lon, lat=first.lat)
    result = locate(case)
    found = summarise(result)
    low, _, high = found["parameters"]["log10_amount"]["quantiles"]
    assert found["converged"]
    assert low < np.log10(2 * first.amount) < high
    share = np.array(found["profile"]["amount"]) / sum(found["profile"]["amount"])
    assert min(share[5:9].sum(), share[13:17].sum()) > 0.3
    assert share[10:12].sum() < 0.05
    assert "bound of time" not in " ".join(found["warnings"])
    jaxrecon.save(result, tmp_path)
    assert "Release history" in (tmp_path / "report.html").read_text()

    cut = replace(case.source, time=(START + timedelta(hours=21), START + timedelta(hours=93)))
    warnings = summarise(locate(replace(case, source=cut)))["warnings"]
    assert "still strong at the prior's lower bound of time" in " ".join(warnings)


def test_the_bridge_and_its_error_against_a_closed_form():
    """Correlated draws of N(0, 1) with ln Z = 7, and a reference that is off by 2.5 sds."""
    rng, reference, misses = np.random.default_rng(0), stats.norm(2.5, 1.2), []
    for _ in range(100):
        posterior = np.repeat(rng.standard_normal((4, 100)), 5, 1)
        draws = posterior, reference.rvs(3000, random_state=rng)
        found, error = bridge(*(7 + stats.norm.logpdf(x) - reference.logpdf(x) for x in draws))
        misses.append((found - 7) / error)
    assert abs(np.mean(misses)) < 0.35
    assert np.std(misses) == pytest.approx(1, abs=0.25)


def test_a_rate_bounds_a_profiles_amount():
    bounds = prepare(small_case(release="profile", amount=None, rate=(1e6, 1e9), **SITE)).bounds
    assert 10 ** np.array(bounds["log10_amount"]) == pytest.approx([3600e6, 12 * 3600e9])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"smoothing_h": 2}, "smoothing_h is for a known site"),
        ({"segments": 4, **SITE}, "segments does not go with a profile at a known site"),
        ({"smoothing_h": 0.01, **SITE}, "under 1/120"),
        ({"rate": (1, 2)}, "an amount or a rate, not both"),
    ],
)
def test_keys_that_would_have_no_effect_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        locate(small_case(release="profile", **source))


def test_an_amount_that_presses_on_its_bound_converges_and_says_so():
    found = summarise(
        locate(small_case(release="profile", smoothing_h=3, amount=(1e10, 1e12), **SITE))
    )
    assert found["converged"]
    assert "log10_amount piles up at the prior's upper bound" in " ".join(found["warnings"])
    assert "diverged" not in " ".join(found["warnings"])
