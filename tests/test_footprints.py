"""Fields from files of winds."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import jaxrecon
from jaxrecon import InputError, footprints
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.cli import app
from real_data import score_twins, twin_footprints
from small_case import at


def winds(lon=None):
    lon = np.arange(-20.0, 11) if lon is None else lon
    coords = {
        "time": pd.date_range(at(0), at(36), freq="6h"),
        "lat": np.arange(40.0, 56),
        "lon": lon,
    }
    hour, lat, lon = np.meshgrid(6 * np.arange(7), coords["lat"], lon, indexing="ij")
    speeds = {"u": 6 + 0.3 * (lat - 48) + 0.05 * hour, "v": 1 + 8 * np.sin(np.radians(lon))}
    return xr.Dataset({k: (tuple(coords), v, {"units": "m/s"}) for k, v in speeds.items()}, coords)


def samples():
    times = {"start": [at(24), at(12.5)], "stop": [at(36), at(24.5)]}
    return pd.DataFrame({"id": ["A", "B"], "lon": [3.0, 358.0], "lat": [48.0, 50.0], **times})


def values(fields):
    array = fields.to_xarray().reset_coords(drop=True)
    array = array.assign_coords(lon=(array["lon"] + 180) % 360 - 180).sortby("lon")
    return array.sel(lon=slice(-15, 8), lat=slice(42, 54)).load()


def era5(dataset):
    dataset = dataset.rename(time="valid_time", lat="latitude", lon="longitude")
    dataset = dataset.assign_coords(longitude=dataset["longitude"] % 360, number=0)
    return dataset.sortby("longitude").sortby("latitude", ascending=False)


def two_versions(dataset):
    early = dataset["time"] < at(20)
    return xr.concat([dataset.where(early), dataset.where(~early)], "expver")


def named(dataset):
    for name, side in (("u", "eastward"), ("v", "northward")):
        dataset[name].attrs = {"standard_name": f"{side}_wind", "units": "knots"}
        dataset[name].values = dataset[name].values * 3600 / 1852
    return dataset.rename(u="x_wind", v="y_wind").transpose("lon", "time", "lat")


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda dataset: era5(dataset).expand_dims(pressure_level=[925.0], axis=1),
        lambda dataset: era5(dataset).rename(u="u10", v="v10"),
        lambda dataset: dataset.rename(u="UA", v="VA").assign(u10=0 * dataset["u"]),
        lambda _: era5(winds(np.arange(0.0, 360))),
        lambda _: winds(np.arange(-180.0, 181)),
        two_versions,
        named,
    ],
)
def test_other_names_orders_and_ranges_give_the_same_fields(tmp_path, rewrite):
    rewrite(winds()).to_netcdf(tmp_path / "winds.nc", engine="h5netcdf")
    plain, other = (values(footprints(one, samples())) for one in (winds(), tmp_path / "winds.nc"))
    xr.testing.assert_allclose(other, plain, atol=1e-4 * float(plain.max()))


def test_levels_are_asked_for_and_averaged():
    layers = xr.concat(
        [0.5 * winds(), 1.5 * winds(), 9 * winds()], pd.Index([950, 900, 500], name="level")
    )
    with pytest.raises(InputError, match=r"level at 950, 900, 500. Choose"):
        footprints(layers, samples())
    plain, mean = (
        values(footprints(winds(), samples())),
        values(footprints(layers, samples(), level=[900, 950])),
    )
    xr.testing.assert_allclose(mean, plain, atol=1e-4 * float(plain.max()))


def test_each_sample_has_its_own_period_and_decays_once():
    fields = footprints(winds(), samples(), hours=20, mixing_depth=800, cell=0.25)
    array = fields.to_xarray()
    mass = (array * 800 * 27_799**2 * np.cos(np.radians(array["lat"]))).sum(["lat", "lon"])
    hours = (array["time"] - np.datetime64(at(0))) / np.timedelta64(1, "h")
    for row, (stop, first) in enumerate([(36, 16), (24.5, 5)]):
        expected = ((stop - hours) / 12).clip(0, 1) * (hours > first)
        np.testing.assert_allclose(mass[row], expected, atol=0.025)
        assert array["known_from"][row] == at(first)

    table = samples().assign(nuclide="Xe-135", value=1, unit="mBq/m3")
    source = jaxrecon.Source(time=(at(16), at(17)), lon=-2.0, lat=47.5)
    predicted = [
        prepare(jaxrecon.Case(table, footprints(winds(), table, half_life=life), source)).bounds
        for life in (None, 9.14 * 3600)
    ]
    assert predicted[0]["log10_amount"] == pytest.approx(predicted[1]["log10_amount"], abs=0.1)


@pytest.mark.parametrize(
    ("dataset", "table", "options", "message"),
    [
        (winds(), samples().assign(lon=[3, 30]), {}, r"row 2 \(B\): its station is outside"),
        (winds(), samples().assign(start=at(-1)), {}, r"row 1 \(A\): its collection is not within"),
        (winds(), samples().assign(stop=at(48)), {}, r"row 1 \(A\): its collection is not within"),
        (winds(), samples().drop(columns="lat"), {}, r"row 1 \(A\): give its lon, lat"),
        (winds().drop_vars("v"), samples(), {}, r"no one pair of winds among u"),
        (winds().drop_isel(time=3), samples(), {}, r"time goes from"),
        (winds().where(winds()["lat"] != 50), samples(), {}, r"-20 E, 50 N: u is nan m/s"),
        (winds().assign(u=winds()["u"].assign_attrs(units="Pa")), samples(), {}, r"units 'Pa'"),
        (winds(), samples(), {"mixing_depth": 1.5}, r"Give it in metres"),
        (winds(), samples(), {"cell": 0.001}, r"past the limit"),
    ],
)
def test_what_cannot_be_computed(dataset, table, options, message):
    with pytest.raises(InputError, match=message):
        footprints(dataset, table, **options)


def test_the_command_makes_fields_that_locate_uses_and_spares_its_input(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, [str(argument) for argument in arguments])

    table = samples().drop(columns="id").assign(station=["P", "Q"], unit="mBq/m3")
    pd.concat(
        [
            table.assign(nuclide="Xe-133", value=["2", "<0.1"]),
            table.assign(nuclide="Xe-135", value="<1"),
        ]
    ).to_csv(tmp_path / "samples.csv", index=False)
    winds().to_netcdf(tmp_path / "winds.nc", engine="h5netcdf")
    inputs = tmp_path / "winds.nc", tmp_path / "samples.csv"
    assert "would replace this input" in run("footprints", *inputs, "--out", inputs[0]).output
    made = run("footprints", *inputs, "--out", tmp_path / "srs.nc", "--growth", 3000)
    assert (made.exit_code, "first look" in made.output) == (0, True)

    (tmp_path / "case.toml").write_text('samples = "samples.csv"\nsrs = "srs.nc"\n')
    case = jaxrecon.load_case(tmp_path / "case.toml")
    assert case.fields.labels["sample"].values.tolist() == ["P_202003021200", "Q_202003020030"]
    problem = prepare(case)
    assert "growing by 3000 m/h" in json.dumps(problem.assumptions)
    plain = case.fields.to_xarray().drop_attrs().assign_attrs(units="m-3", decay_applied=0)
    usual = prepare(replace(case, fields=plain)).model.misplacement
    assert problem.model.misplacement.km_per_hour == 4 * usual.km_per_hour


@pytest.mark.slow
def test_winds_alone_locate_the_twins(data, tmp_path):
    score = score_twins(tmp_path, twin_footprints())
    assert score["bits"] >= 1.3
    assert score["inside_90"] >= 24
