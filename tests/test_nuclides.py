"""Several nuclides from one release, against quadrature and a known truth."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxrecon
from jaxrecon import InputError, locate, summarise
from jaxrecon.analysis.sources import packing
from jaxrecon.analysis.sources.decay import half_life_of
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.simulate.network import Network
from jaxrecon.simulate.source import measure
from small_case import (
    concentrations,
    disagreements,
    prior_draws,
    published_log_likelihood,
    small_case,
    small_fields,
    small_samples,
    uniform_draws,
    weighed,
)

HOURS_TO_HALVE = {"Xe-133": 5.243 * 24, "Xe-135": 9.14}
RATIO = "log10_ratio_Xe-135_to_Xe-133"


def tables():
    short = small_samples().assign(
        nuclide="135xe", value=[0.5, 0.6, *[np.nan] * 4], detected=[True] * 2 + [False] * 4
    )
    return {"Xe-133": small_samples().assign(nuclide="Xe-133"), "Xe-135": short[:5]}


def decayed(nuclide):
    age = 18 + np.arange(6)[:, None] - (np.arange(12) + 0.5)
    return small_fields() * 0.5 ** (age / HOURS_TO_HALVE[nuclide])[:, :, None, None]


def two_nuclides(**source):
    samples = pd.concat(tables().values()).sample(frac=1, random_state=0)
    return small_case(samples, small_fields().assign_attrs(decay_applied=0), **source)


@pytest.mark.parametrize("release", ["instant", "constant"])
def test_amounts_and_their_ratio(release):
    u, draws, log_likelihood = uniform_draws(6), {}, 0
    for row, (nuclide, table) in zip((3, 5), tables().items(), strict=True):
        own, amounts = prior_draws(u[[0, 1, 2, row, 4]], release)
        concentration = concentrations(own, amounts, decayed(nuclide))[:, : len(table)]
        log_likelihood += published_log_likelihood(table, concentration, 0.5)
        draws |= {"lon": own["lon"], "start_h": own["start_h"]}
        draws[f"log10_amount_{nuclide}"] = own["log10_amount"]
    long, short = draws["log10_amount_Xe-133"], draws["log10_amount_Xe-135"]
    draws |= {RATIO: short - long, "log10_amount": np.log10(10**short + 10**long)}
    exact, case = weighed(draws, log_likelihood), two_nuclides(release=release, model_error=0.5)
    assert disagreements(summarise(locate(case)), exact) == {}

    slower = replace(case, source=replace(case.source, half_life={"xe135": 24 * 3600}))
    assert f"mean {RATIO}" in disagreements(summarise(locate(slower)), exact)


@pytest.mark.parametrize("dense", [True, False])
def test_one_stored_field_gives_what_one_for_each_nuclide_does(dense, monkeypatch):
    monkeypatch.setattr(packing, "DENSE_BYTES", 10**9 * dense)
    case = two_nuclides(release="constant", duration_h=(0, 4.5))
    apart = [
        decayed(nuclide).assign_coords(sample=[name + own["nuclide"][0] for name in "ABCDEF"])
        for nuclide, own in tables().items()
    ]
    separate = replace(
        case,
        samples=case.samples.assign(id=case.samples["id"] + case.samples["nuclide"]),
        fields=xr.concat(apart, "sample").assign_attrs(units="m-3", decay_applied=1),
    )
    shared, plain = prepare(case).model, prepare(separate).model
    positions = np.random.default_rng(0).standard_normal((500, shared.dim), "f4")
    found, expected = (jax.vmap(one.source)(positions)[1][:, :11] for one in (shared, plain))
    np.testing.assert_allclose(found, expected, rtol=2e-3)
    if not dense:
        assert np.count_nonzero(shared.sensitivity.stored.storage.parts[0]) == small_fields().size


@pytest.mark.slow
def test_the_default_errors_of_one_collection_are_a_distribution():
    """Both nuclides' values are integrated out, on either side of their thresholds."""
    samples = pd.concat([table[:1] for table in tables().values()]).assign(uncertainty=0)
    parameters, concentration = {"error_scale": jnp.asarray(0.8)}, jnp.linspace(2, 0.5, 16)
    # Even in the arctangent of the logarithm, for the heavy tails.
    angle = np.linspace(0, np.arctan(40), 401)
    edges = 0.45 * np.exp(np.tan(angle)) - 0.15
    options = {
        False: (np.array([0.3]), np.ones(1)),
        True: (np.sqrt(edges[1:] * edges[:-1]), np.diff(np.log(edges))),
    }
    total = 0
    for first in options:
        for second in options:
            table = pd.concat([samples.assign(detected=[first, second]), tables()["Xe-133"][1:3]])
            model = prepare(replace(two_nuclides(model_error=None), samples=table)).model

            def density(y0, y1, model=model):
                values = model.samples.value.at[0].set(y0).at[1].set(y1)
                own = replace(model, samples=model.samples._replace(value=values))
                return own.log_terms(parameters, concentration)[:2].sum()

            (y0, d0), (y1, d1) = options[first], options[second]
            grid = jax.vmap(jax.vmap(density, (None, 0)), (0, None))(
                y0.astype("f4"), y1.astype("f4")
            )
            total += (d0 * y0**first) @ np.exp(np.asarray(grid, float)) @ (d1 * y1**second)
    assert total == pytest.approx(1, abs=0.01)


@pytest.mark.slow
def test_a_transport_error_cancels_in_the_ratio(tmp_path):
    rng = np.random.default_rng(0)
    network = Network.draw(rng)
    (release,) = network.releases(rng)
    samples = [
        measure(
            network.samples,
            network.fields,
            replace(release, amount=factor * release.amount),
            np.random.default_rng(1),  # The same errors for both.
            scatter=0.7,
            half_life=half_life_of(nuclide),
        ).assign(nuclide=nuclide)
        for nuclide, factor in {"Xe-133": 20, "Xe-131m": 2, "Ar-37": 1e-6}.items()
    ]
    samples[2] = samples[2].assign(detected=False, value=np.nan)
    result = locate(replace(network.case([release], rng), samples=pd.concat(samples)))
    found = summarise(result)["parameters"]
    low, _, high = found["log10_ratio_Xe-131m_to_Xe-133"]["quantiles"]
    assert -1.1 < low < -1 < high < -0.9
    assert found["log10_ratio_Ar-37_to_Xe-133"]["quantiles"][2] < -2
    jaxrecon.save(result, tmp_path)
    assert "Ratio of Xe-131m to Xe-133 at release" in (tmp_path / "report.html").read_text()


def test_each_nuclide_may_have_its_own_bounds():
    bounds = prepare(two_nuclides(amount={"XE-135": (1e12, 1e13)})).bounds
    assert bounds["log10_amount_Xe-135"] == (12, 13)
    assert np.ptp(bounds["log10_amount_Xe-133"]) >= 9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": {"half_life": 1e5}}, "half_life is one number"),
        ({"source": {"amount": {"Xe-131m": 1e12}}}, "amount names Xe-131m, which no sample"),
        ({"nuclide": {"135xe": "Xe-153"}}, "half-life of Xe-153 is unknown"),
        ({"nuclide": {"135xe": "xe133"}}, "is repeated"),
        ({"decay_applied": 1}, "includes decay, so it cannot serve another nuclide"),
    ],
)
def test_what_is_unclear_about_a_nuclide_is_named(change, message):
    case = two_nuclides(**change.get("source", {}))
    samples = case.samples.replace({"nuclide": change.get("nuclide", {})})
    fields = case.fields.assign_attrs(decay_applied=change.get("decay_applied", 0))
    with pytest.raises(InputError, match=message):
        locate(replace(case, samples=samples, fields=fields))
