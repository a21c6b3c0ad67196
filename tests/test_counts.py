"""Several sources, against quadrature and a known truth."""

from dataclasses import replace

import numpy as np
import pytest

import jaxrecon
from jaxrecon import InputError, Source, locate, summarise
from jaxrecon.analysis.runs import Run, Weighted
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.analysis.sources.quantities import named_quantities
from jaxrecon.simulate.network import Network
from small_case import (
    concentrations,
    disagreements,
    plain_map,
    prior_draws,
    published_log_likelihood,
    small_case,
    small_fields,
    small_samples,
    uniform_draws,
    weighed,
)


def count_answer(count, margin=0.6):
    """Over the prior, cut to where each source gives some sample `margin` more than the rest."""
    u = uniform_draws(4 * count, 2**21)
    sources = [prior_draws(own) for own in np.split(u, count)]
    each = np.array([concentrations(*source) for source in sources])
    seen = (2 * each - each.sum(0) > margin).any(2).all(0)
    total = np.log10(sum(amounts.sum(1) for _, amounts in sources))
    log_likelihood = published_log_likelihood(small_samples(), each.sum(0)[seen], 1.0)
    answer = weighed({"log10_amount": total[seen]}, log_likelihood)
    maps = [plain_map(own["lat"][seen], own["lon"][seen], answer["weight"]) for own, _ in sources]
    return answer | {"map": np.mean(maps, 0)}


@pytest.mark.slow
def test_the_evidence_of_each_number():
    found = summarise(locate(small_case(model_error=1.0, count=(1, 2))))["counts"]
    exact = {"1": count_answer(1), "2": count_answer(2)}
    assert disagreements(found["1"], exact["1"]) == {}
    assert disagreements(found["2"], exact["2"], log_evidence=0.1) == {}
    assert "log_evidence" in disagreements(found["2"], count_answer(2, margin=-np.inf), 0.5)

    known = locate(small_case(model_error=1.0, count=2))
    assert list(summarise(known)["counts"]) == ["2"]
    assert known.attrs["ess"] > 2000
    # By rows and by columns, since the quadrature is too noisy for single cells.
    error = known["maps"]["location_probability"].values - exact["2"]["map"]
    assert max(abs(error.sum(0)).sum(), abs(error.sum(1)).sum()) < 0.07


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.slow
def test_the_true_number_and_places_are_found(count, tmp_path):
    rng = np.random.default_rng(count)
    network = Network.draw(rng)
    releases = sorted(network.releases(rng, count), key=lambda release: release.lon)
    result = locate(network.case(releases, rng, count=(1, count + 1)))
    found = summarise(result)
    assert found["converged"]
    assert found["counts"][str(count)]["probability"] > 0.5
    for number, release in enumerate(releases, 1):
        for name in ("lon", "lat"):
            low, _, high = found["parameters"][name + f"_{number}" * (count > 1)]["quantiles"]
            assert low < getattr(release, name) < high
    jaxrecon.save(result, tmp_path)
    assert ("Source 2: longitude" in (tmp_path / "report.html").read_text()) == (count == 2)


def test_summaries_do_not_depend_on_the_samplers_labels():
    """A tight source, and one that could be anywhere: ordering by place would mix them up."""
    rng = np.random.default_rng(0)
    means, sds = {"lon": [14, 15], "lat": [42, 44], "log10_amount": [13, 12]}, [0.05, 2]
    values = {name: rng.normal(own, sds, (5000, 2)) for name, own in means.items()}
    swapped = rng.random((5000, 1)) < 0.5
    shuffled = {name: np.where(swapped, own[:, ::-1], own) for name, own in values.items()}
    particles = Weighted(np.zeros((5000, 1)), rng.normal(size=5000), np.zeros(5000))
    run, model = Run(particles, 1, np.nan, 0), prepare(small_case()).model
    first, second = (
        named_quantities(replace(run, parameters=own), model).parameters
        for own in (values, shuffled)
    )
    np.testing.assert_equal(first, second)
    assert (first["lon_1"] == values["lon"][:, 0]).mean() > 0.99


def test_too_many_sources_are_refused():
    with pytest.raises(InputError, match=r"count is \(1, 4\). Keep it from 1 to 3"):
        Source(count=(1, 4))


def test_what_cannot_show_is_ruled_out_and_members_keep_their_weights():
    fields = {"usual": small_fields(), "weak": small_fields() / 30, "blind": small_fields() * 0}
    case = small_case(small_samples()[:1], fields, model_error=1.0, count=(1, 2))
    found = summarise(locate(case))
    assert found["counts"]["2"]["log_evidence"] is None
    assert found["members"]["blind"]["probability"] == 0
    source, exact = prior_draws(uniform_draws(4)), []
    for name in ("usual", "weak"):
        seen = concentrations(*source, fields[name])[:, :1]
        likelihood = np.exp(published_log_likelihood(small_samples()[:1], seen, 1.0))
        exact.append((likelihood * (seen[:, 0] > 0.45)).mean())
    assert found["members"]["weak"]["probability"] == pytest.approx(exact[1] / sum(exact), rel=0.05)
    with pytest.raises(InputError, match="No 2 sources from the prior each show"):
        locate(replace(case, source=replace(case.source, count=2)))
