"""Results that an earlier release wrote open whole, and give their pages and regions."""

import json
import shutil
from pathlib import Path

import arviz_stats
import numpy as np
import pytest
import shapely
import xarray as xr
from matplotlib.figure import Figure

import jaxrecon
from jaxrecon import plots
from jaxrecon.report.answer import answer_in_words
from small_case import small_fields
from test_commands import run

DATA = Path(__file__).parent / "data"
FIGURES = {
    "source": ["location", "release", "pairs", "fit", "classical", "classical_series"],
    "profile": ["profile", "release"],
    "spectrum": ["spectrum", "deconvolved"],
    "evidence": [],
}


def stored(kind):
    return jaxrecon.load_result(DATA / f"{kind}.nc")


@pytest.mark.parametrize("kind", FIGURES)
def test_it_opens_whole_and_is_saved_unchanged(kind, tmp_path):
    result = stored(kind)
    xr.testing.assert_identical(result, xr.load_datatree(DATA / f"{kind}.nc"))
    jaxrecon.save(result, tmp_path, report=False)
    xr.testing.assert_identical(jaxrecon.load_result(tmp_path), result)
    assert json.loads((tmp_path / "summary.json").read_text())["converged"] is True
    for name in FIGURES[kind]:
        figure = getattr(plots, f"plot_{name}")(result)
        assert isinstance(figure, Figure)
        assert all(axes.has_data() for axes in figure.axes)

    name = next(iter(result["posterior"].data_vars))
    with xr.open_datatree(tmp_path / "result.nc") as opened:
        table = arviz_stats.summary(opened, var_names=[name], kind="stats", round_to="none")
    assert table["mean"].mean() == pytest.approx(result["posterior"][name].values.mean(), rel=1e-3)


def test_report_draws_the_page_again_and_exports_regions_cut_at_the_dateline(tmp_path):
    shutil.copy(DATA / "source.nc", tmp_path / "result.nc")
    assert run("report", tmp_path, "--geojson", tmp_path / "regions.geojson").exit_code == 0
    assert "Source reconstruction" in (tmp_path / "report.html").read_text(encoding="utf-8")
    cells = stored("source")["maps"]["location_probability"].stack(cell=("lat", "lon"))
    lons = (cells["lon"].values.clip(176.1, 183.9) + 180.01) % 360 - 180
    features = json.loads((tmp_path / "regions.geojson").read_text())["features"]
    assert [feature["properties"]["level"] for feature in features] == [0.99, 0.9, 0.5]
    for feature in features:
        shape, figures = shapely.geometry.shape(feature["geometry"]), feature["properties"]
        assert shape.is_valid
        assert all(part.exterior.is_ccw for part in shapely.get_parts(shape))
        assert (shape.bounds[0], shape.bounds[2]) == (-180, 180)
        inside = shapely.contains_xy(shape, lons, cells["lat"].values.clip(40.1, 45.9))
        assert cells.values[inside].sum() == pytest.approx(figures["probability"])
        assert 0 <= figures["probability"] - figures["level"] < cells.values.max()
        flat = shape.area * 111.195**2 * np.cos(np.radians(shape.centroid.y))
        assert figures["area_km2"] == pytest.approx(flat, rel=0.005)


def test_a_global_map_is_centred_on_a_source_at_its_seam():
    result, lon, lat = stored("source"), np.arange(-180.0, 180), np.arange(-89.5, 90)
    mass = np.exp(-((lon[None] % 360 - 181) ** 2 + (lat[:, None] + 30.5) ** 2) / 8)
    cells = xr.DataArray(mass / mass.sum(), {"lat": lat, "lon": lon})
    result["maps"] = cells.to_dataset(name="location_probability")
    result.attrs["prior_bounds"] = json.dumps({"lon": [-180, 180], "lat": [-90, 90]})
    assert "30.5°S, 179°W" in " ".join(answer_in_words(result))
    west, east = plots.plot_location(result, close=True).axes[0].get_xlim()
    assert ((west + east) / 2 % 360, east - west < 40) == (pytest.approx(181, abs=0.6), True)
    widest = shapely.geometry.shape(jaxrecon.credible_regions(result)["features"][0]["geometry"])
    assert widest.area == pytest.approx(np.pi * 8 * np.log(100), rel=0.06)  # Of a Gaussian.


@pytest.mark.parametrize(
    ("kind", "options", "error"),
    [
        ("evidence", [], "only a source or a spectrum"),
        ("spectrum", ["--geojson", "a.geojson"], "has no map"),
        ("source", ["--out", "result.nc"], "ends in .html"),
        ("fields", [], "no result of jaxrecon's"),
        ("later", [], "from a later jaxrecon"),
        ("missing", [], "result.nc"),
    ],
)
def test_report_refuses(kind, options, error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if kind in FIGURES:
        shutil.copy(DATA / f"{kind}.nc", "result.nc")
    elif kind != "missing":
        attrs = {"format_version": 2} if kind == "later" else {}
        small_fields().to_dataset().assign_attrs(attrs).to_netcdf("result.nc")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = run("report", "result.nc", *options)
    assert (outcome.exit_code, error in outcome.stderr) == (2, True), outcome.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
