"""Several sets of fields, against quadrature and a known truth."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

import jaxrecon
from jaxrecon import InputError, locate, summarise
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.simulate.network import Network
from small_case import at, disagreements, plain_answer, small_case, small_fields, write_small_case


def members():
    fields = small_fields()
    return {"one": fields, "two": fields.roll(lat=2), "three": fields.roll(sample=1)}


def test_members_are_weighed_and_averaged_by_their_evidence():
    exact = {name: plain_answer(fields=fields) for name, fields in members().items()}
    log_evidence = [answer["log_evidence"] for answer in exact.values()]
    share = special.softmax(log_evidence)
    result = locate(small_case(fields=members()))
    found = summarise(result)
    for name, answer in exact.items():
        assert disagreements(found["members"][name], answer) == {}
    assert "mean lat" in disagreements(found["members"]["two"], exact["one"])
    assert [own["probability"] for own in found["members"].values()] == pytest.approx(
        share, abs=0.01
    )

    mean = special.logsumexp(log_evidence, b=1 / 3)
    assert found["log_evidence"] == pytest.approx(mean, abs=0.02)
    assert np.log(np.exp(result["particles"]["log_weight"]).mean()) == pytest.approx(mean, abs=0.02)
    lat = share @ [answer["parameters"]["lat"]["mean"] for answer in exact.values()]
    assert found["parameters"]["lat"]["mean"] == pytest.approx(lat, abs=0.05)
    cells = np.tensordot(share, [answer["map"] for answer in exact.values()], 1)
    assert abs(result["maps"]["location_probability"].values - cells).sum() < 0.05
    drawn = np.bincount(result["posterior"]["member"].values.ravel()) / 4000
    assert drawn == pytest.approx(share, abs=0.01)


@pytest.mark.slow
def test_the_member_that_made_the_data_wins():
    rng = np.random.default_rng(0)
    network = Network.draw(rng)
    fields = {"other": network.other_weather(np.pi), "true": network.fields}
    fields = {name: jaxrecon.Fields(array) for name, array in fields.items()}
    for _ in range(3):
        case = replace(network.case(network.releases(rng), rng), fields=fields)
        assert summarise(locate(case))["members"]["true"]["probability"] > 0.5


def test_a_case_file_names_its_members(tmp_path):
    srs = '["a/srs.nc", "b/srs.nc", { path = "srs.nc", name = "<i>Blind" }]'
    case = write_small_case(tmp_path, srs=srs)
    (small_fields() * 0).assign_attrs(units="m-3").to_netcdf(tmp_path / "srs.nc", engine="h5netcdf")
    for folder, fields in zip("ab", members().values(), strict=False):
        (tmp_path / folder).mkdir()
        fields.to_netcdf(tmp_path / folder / "srs.nc", engine="h5netcdf")
    result = locate(jaxrecon.load_case(case))
    found = summarise(result)["members"]
    assert list(found) == ["a/srs", "b/srs", "<i>Blind"]
    assert found["<i>Blind"]["probability"] < 0.01
    assert len(set(json.loads(result.attrs["input_hashes"]).values())) == 5
    jaxrecon.save(result, tmp_path / "out")
    assert "&lt;i&gt;Blind" in (tmp_path / "out/report.html").read_text()


def test_all_members_get_one_prior():
    fields = small_fields()
    case = small_case(
        fields=[fields[:, 2:], (fields[:, :9] * 1e3).assign_attrs(units="m-3")], amount=None
    )
    problem, swapped = prepare(case), prepare(replace(case, fields=case.fields[::-1]))
    assert (problem.domain.start, problem.domain.hours) == (at(2), 7)
    assert problem.bounds == swapped.bounds


@pytest.mark.parametrize(
    ("other", "axis"),
    [
        (small_fields(west=10.5), "lon"),
        (small_fields()[:, :, 1:], "lat"),
        (small_fields()[:, :, 0, 0].drop_vars(["lon", "lat"]), "lon"),
        (small_fields().assign_coords(time=small_fields().time + pd.Timedelta("20min")), "time"),
    ],
)
def test_a_member_on_another_grid_is_named(other, axis):
    with pytest.raises(InputError, match=f"member odd .* grid of usual: its {axis} has"):
        locate(small_case(fields={"usual": small_fields(), "odd": other}))


def test_other_bad_ensembles(tmp_path):
    with pytest.raises(InputError, match=r"row 6 \(F\): no field in the fields of short"):
        locate(small_case(fields={"whole": small_fields(), "short": small_fields()[:5]}))
    for srs, message in {
        "[]": "empty list",
        '["srs.nc", "srs.nc"]': "two members of srs are called srs",
        '["srs.nc", { pth = "srs.nc" }]': "unknown key srs.pth",
    }.items():
        with pytest.raises(InputError, match=message):
            jaxrecon.load_case(write_small_case(tmp_path, srs=srs))
