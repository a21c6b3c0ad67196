"""HYSPLIT's and FLEXPART's files, and what every reader must agree on."""

import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import jaxrecon
from jaxrecon import Case, InputError, Source, read_fields, write_fields
from jaxrecon.analysis.sources.pairing import pair
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.io.plume_sets import regridded
from jaxrecon.io.samples import samples_from_frame
from model_files import FlexpartRun, Sample, cdump_bytes, write_flexpart_binary
from one_cell import FLEXPART, GRID, SAMPLE, VALUE, WRITERS, entries, flexpart_run, one_cell, volume
from small_case import at


@pytest.mark.parametrize("kind", WRITERS)
def test_one_cell_lands_at_one_place_and_time_through_every_reader(tmp_path, kind):
    path, keys = WRITERS[kind](tmp_path)
    fields = read_fields(path, **keys)
    expected = {(at(7.5), 42.0, 181.5): pytest.approx(VALUE, rel=1e-5, abs=0)}
    assert entries(fields) == expected
    labels = fields.labels
    assert (labels["station_lon"] % 360, labels["station_lat"]) == (181.5, 42)
    assert (labels["known_from"], labels["stop"]) == (at(0), at(12))

    write_fields(fields, tmp_path / "out/srs.nc")
    write_fields(read_fields(tmp_path / "out/srs.nc"), tmp_path / "out/srm", srm=True)
    assert entries(read_fields(tmp_path / "out/srs.nc")) == expected
    assert entries(read_fields(tmp_path / "out/srm", coordinates="centre")) == expected


def test_both_orders_of_an_srm_header_where_either_could_be_a_latitude(tmp_path):
    for name, place in (("a", "12.1 44.2"), ("b", "44.2 12.1")):
        header = f'{place} 20200301 00 20200301 12 1 12 3 3 0.5 0.5 "X Y"'
        (tmp_path / f"{name}.srm").write_text(f"{header}\n44.0 12.0 1 1e-13\n")
    labels = read_fields(tmp_path, coordinates="centre").labels
    assert labels["station_lon"].values.tolist() == [12.1, 12.1]
    assert labels["station"].values.tolist() == ["X Y", "X Y"]


def test_a_first_step_of_zero_is_found_at_the_end_of_a_long_file(tmp_path):
    cells = [f"{lat / 2} {lon / 2}" for lat in range(150) for lon in range(100)]
    rows = [f"{cell} {step} 1e-17" for step in (3, 2, 1, 0) for cell in cells]
    header = '20 41 20200301 00 20200301 12 1 12 3 3 0.5 0.5 "P"'
    (tmp_path / "a.srm").write_text("\n".join([header, *rows]))
    fields = read_fields(tmp_path, coordinates="centre")
    assert fields.labels.attrs["first_index"] == 0
    assert np.diff(fields.read_sparse(0).indptr).tolist() == [15_000] * 4


@given(
    st.lists(st.integers(1, 300), min_size=1, max_size=8),
    st.integers(-200, 0),
    st.integers(10, 400),
    st.floats(0.01, 1),
)
def test_regridding_conserves_a_steady_release_and_keeps_it_before_the_stop(
    lengths, first, step, share
):
    minute = np.timedelta64(60, "s")
    old = np.cumsum([0, *lengths])
    stop = old[-2] + int(np.ceil(share * lengths[-1]))
    new = np.arange(first, old[-1] + 2 * step, step)
    values = np.random.default_rng(step).random((len(lengths), 3))
    times = (np.datetime64("2020-01-01", "ns") + np.array(one) * minute for one in (old, new, stop))
    result = regridded(csr_array(values), *times).toarray()
    np.testing.assert_allclose(step * result.sum(0), lengths @ values, rtol=1e-5)
    assert not result[new[:-1] >= stop].any()


def two_layers(step, species):
    """Two samples, two age classes and two layers, each with its own multiple of the one cell."""
    parts = np.arange(1, 9).reshape(2, 2, 2) * (1 + 9 * species)
    return parts[..., None, None] * one_cell()[step] * 10_800 * volume(100)


LATER = Sample("other", 179.0, 41.0, at(1), at(9))


@pytest.mark.parametrize("write", FLEXPART.values(), ids=FLEXPART)
class TestFlexpart:
    def read(self, write, folder, keys=None, **changes):
        path = write(folder, flexpart_run(**changes))
        return read_fields(path, **keys or {})

    @pytest.mark.parametrize(
        ("height", "first", "second"),
        [(None, 4, 12), (100, 4, 12), (250, 6 / 4, 14 / 4), ((0, 500), 10 / 5, 26 / 5)],
    )
    def test_releases_layers_ages_and_species(self, write, tmp_path, height, first, second):
        run = {"samples": [SAMPLE, LATER], "seconds": two_layers, "species": ("AIR", "XE-133")}
        run |= {"tops": (100.0, 500.0), "ages": (20_000, 999_999_999)}
        fields = self.read(write, tmp_path, {"height": height, "species": "xe-133"}, **run)
        peaks = fields.to_xarray().max(["time", "lat", "lon"]).to_series() / VALUE
        assert peaks.to_dict() == pytest.approx({"P": 10 * first, "other": 10 * second}, rel=1e-5)
        assert fields.labels["start"].values[1] == at(1)
        with pytest.raises(InputError, match=r"holds the species AIR, XE-133. Choose one"):
            self.read(write, tmp_path, **run)

    @pytest.mark.parametrize(("units", "factor"), [((1, 2), 1.1), ((2, 1), 0.8), ((2, 2), 0.88)])
    def test_mixing_ratios_need_the_density(self, write, tmp_path, units, factor):
        with pytest.raises(InputError, match="does not hold the air's density"):
            self.read(write, tmp_path, units=units)
        fields = self.read(write, tmp_path, {"air_density": (1.25, 1.1)}, units=units)
        assert list(entries(fields).values()) == [pytest.approx(factor * VALUE, rel=1e-5, abs=0)]

    def test_before_its_particles_end_a_field_is_unknown(self, write, tmp_path):
        fields = self.read(write, tmp_path, ages=(8 * 3600,))
        assert prepare(case_of(fields)).domain.start == at(6)
        with pytest.raises(InputError, match="its field is unknown at 2020-03-01T03:00Z"):
            prepare(case_of(fields, time=(at(3), at(9))))

    @pytest.mark.parametrize(
        ("keys", "changes", "message"),
        [
            ({}, {"step_s": 10_800}, "this is a forward run"),
            ({}, {"averaging_s": -3600}, "in between is unknown"),
            ({}, {"samples": [SAMPLE, LATER], "num_fields": 1}, "samples are merged"),
            ({}, {"units": (1, 3)}, "Deposition is not supported"),
            ({"height": 400}, {}, "tops of its layers are 300 m"),
            ({"coordinates": "corner"}, {}, "leaves no choice of coordinates"),
            ({"released": 12.0}, {}, "leaves no choice of released"),
            ({}, {"seconds": lambda step, _: 1e22 * one_cell()[None, None, [step]]}, "too large"),
        ],
    )
    def test_runs_that_cannot_serve(self, write, tmp_path, keys, changes, message):
        with pytest.raises(InputError, match=message):
            entries(self.read(write, tmp_path, keys, **changes))

    def test_a_folder_of_runs_with_one_name_for_all_releases(self, write, tmp_path):
        for name, sample in (("first", SAMPLE), ("second", LATER._replace(name="P"))):
            (tmp_path / name).mkdir()
            write(tmp_path / name, flexpart_run(samples=[sample]))
        labels = read_fields(tmp_path).labels
        table = pd.DataFrame({"station": "p", "stop": [at(9), at(12)], "value": 1, "unit": "Bq/m3"})
        for named in (table, table.assign(id=["second", "first"], station="")):
            assert pair(samples_from_frame(named), labels).tolist() == [1, 0]


def case_of(fields, nuclide="", **source):
    row = {"id": ["P"], "start": at(9), "stop": at(12), "value": 1.0, "unit": "mBq/m3"}
    return Case(pd.DataFrame(row).assign(nuclide=nuclide), fields, Source(**source))


def test_flexpart_netcdf_says_whether_it_decays_and_how_fast(tmp_path):
    def assumed(decay, nuclide):
        fields = read_fields(FLEXPART["NetCDF"](tmp_path, flexpart_run(decay=decay)))
        return prepare(case_of(fields, nuclide)).assumptions

    xenon = 453_384  # Seconds, in ENSDF.
    assert assumed(-6.9e-4, "Xe-133")["half_life_applied"] == xenon
    assert assumed(np.log(2) / xenon, "Xe-133")["half_life_applied"] is None
    with pytest.raises(InputError, match=r"does not have the half-life of 125\.9 h"):
        assumed(np.log(2) / xenon, "Xe-135")
    with pytest.raises(InputError, match="do not say whether they include"):
        prepare(case_of(read_fields(FLEXPART["binary"](tmp_path, flexpart_run())), "Xe-133"))


def test_flexpart_binary_with_a_missing_or_foreign_file_or_one_level(tmp_path):
    folder = write_flexpart_binary(tmp_path, flexpart_run())
    shutil.move(folder / "grid_time_20200301030000_001", folder / "grid_time_20200229210000_001")
    with pytest.raises(InputError, match="does not go with the header"):
        read_fields(folder)
    (folder / "grid_time_20200229210000_001").unlink()
    with pytest.raises(InputError, match="output for 2020-03-01T03:00:00 is missing"):
        read_fields(folder)
    write_flexpart_binary(folder, flexpart_run())
    shutil.copy(folder / "header", folder / "header_grid_time")
    other = write_flexpart_binary(folder / "other", flexpart_run(tops=(300.0, 900.0)))
    shutil.copy(other / "header", folder / "header")
    with pytest.raises(InputError, match="tops of its layers are 300 m"):
        read_fields(folder, height=500)


@pytest.fixture(scope="module")
def flexpart_runs(tmp_path_factory):
    """See data/README.md."""
    folder = tmp_path_factory.mktemp("flexpart")
    zipfile.ZipFile(Path(__file__).parent / "data/flexpart.zip").extractall(folder)
    return folder


def test_flexpart_itself_agrees_with_its_forward_run(flexpart_runs):
    field = read_fields(flexpart_runs / "dual").to_xarray()[0].sel(lon=8.25, lat=49.75)
    assert field.sel(time="2020-01-02T08:30") == pytest.approx(1.9055e-13, rel=0.02, abs=0)
    assert field.sel(time=["2020-01-02T07:30", "2020-01-02T09:30"]).max() < 1.6e-13


def test_flexpart_itself_keeps_each_particle_for_its_20_hours(flexpart_runs):
    fields = read_fields(flexpart_runs / "multi", height=(0, 3000), air_density=1.2).to_xarray()
    volumes = 3000 * 55_597.5**2 * np.cos(np.radians(fields["lat"]))
    hours = (fields * volumes).sum(["time", "lat", "lon"]).to_series()
    assert hours.to_dict() == pytest.approx(dict.fromkeys(hours.index, 20), rel=0.01)
    assert hours.index.tolist() == ["ALPHA", "BRAVO site 2", "CHARLIE"]
    assert fields["stop"].values[1] == np.datetime64("2020-01-02T17:30")
    nested = read_fields(flexpart_runs / "multi", nest=True, air_density=1.2).labels
    assert nested["lon"].values[:2].tolist() == [6.125, 6.375]


def test_real_flexpart_and_forward_files(data):
    field = read_fields(data / "formats/flexpart/Bwd1_V9.02").to_xarray()[0, 0]
    seconds = field * 3600 * 500 * 55_597.5**2 * np.cos(np.radians(field["lat"]))
    assert field["time"] == np.datetime64("2007-01-21T09:30")
    assert (int((field > 0).sum()), float(seconds.sum())) == (18, pytest.approx(2292.5, abs=0.1))
    forward = data / "formats/flexpart/Fwd1_V9.02"
    for path in (forward, *forward.glob("*.nc"), *(data / "formats/cdump").iterdir()):
        with pytest.raises(InputError, match="this is a forward run"):
            read_fields(path)


@pytest.mark.slow
def test_the_twins_srm_and_cdump_files_give_the_same_posterior(data):
    case = jaxrecon.load_case(data / "twin/case.toml")
    dumps = read_fields(data / "twin/cdump", released=1.0)
    xr.testing.assert_allclose(
        *(one.to_xarray().reset_coords(drop=True) for one in (case.fields, dumps)), atol=0
    )
    first, second = (jaxrecon.locate(one) for one in (case, replace(case, fields=dumps)))
    assert second.attrs["log_evidence"] == pytest.approx(first.attrs["log_evidence"], abs=0.03)
    maps = [result["maps"]["location_probability"] for result in (first, second)]
    other_seed = jaxrecon.locate(case, seed=1)["maps"]["location_probability"]
    assert abs(maps[0] - maps[1]).sum() < 1.5 * abs(maps[0] - other_seed).sum()
    assert json.loads(second.attrs["settings"])["fields"]["released"] == 1
    for released in (1.3e15, 1e-6):
        with pytest.raises(InputError, match="true amount as released"):
            read_fields(data / "twin/cdump", released=released)


def write_cdump(path, steps=None, sample=SAMPLE, grid=GRID, **options):
    steps = one_cell()[:, None, None] if steps is None else steps
    path.write_bytes(cdump_bytes(sample, grid, steps, **options))
    return path


def test_cdump_levels_and_pollutants(tmp_path):
    parts = np.arange(1, 7).reshape(2, 3, 1, 1)
    steps = [parts * field for field in one_cell()]
    path = write_cdump(tmp_path / "cdump", steps, levels=(0, 100, 400), names=("GAS", "DUST"))
    for keys, factor in (({}, 5), ({"height": 200}, 6), ({"height": (0, 400)}, 5.75)):
        fields = read_fields(path, released=2, species="dust", **keys)
        assert list(entries(fields).values()) == [
            pytest.approx(factor * VALUE / 2, rel=1e-5, abs=0)
        ]
    with pytest.raises(InputError, match="holds the species GAS, DUST"):
        read_fields(path, released=2)
    with pytest.raises(InputError, match="do not say how much the run released"):
        read_fields(path, species=1)
    with pytest.raises(InputError, match="this is a forward run"):
        read_fields(write_cdump(path, step_h=-3), released=1)


def test_one_file_of_a_set_with_the_wrong_mass_is_refused(tmp_path):
    write_cdump(tmp_path / "a.cdump")
    write_cdump(tmp_path / "b.cdump", 1e-9 * one_cell()[:, None, None])
    with pytest.raises(InputError, match=r"b\.cdump: with this amount released"):
        read_fields(tmp_path, released=1)


def test_grids_are_cut_to_what_all_cover_and_half_a_cell_is_refused(tmp_path):
    write_cdump(tmp_path / "a.cdump")
    write_cdump(tmp_path / "b.cdump", grid=(-180.0, 41.0, *GRID[2:]))
    fields = read_fields(tmp_path, released=1)
    assert fields.labels["lon"].values.tolist() == [180, 180.5, 181, 181.5, 182]
    assert fields.labels["lat"].values.tolist() == [41, 41.5, 42, 42.5, 43]
    assert list(entries(fields)) == [(at(7.5), 42, 181.5)]
    write_cdump(tmp_path / "b.cdump", grid=(178.25, *GRID[1:]))
    with pytest.raises(InputError, match=r"b\.cdump: its grid differs from that of a\.cdump"):
        read_fields(tmp_path, released=1)


def test_samples_find_their_runs_by_place_where_nothing_names_them(tmp_path):
    write_cdump(tmp_path / "cdump_1")
    write_cdump(tmp_path / "cdump_2", sample=SAMPLE._replace(lon=179.0))
    labels = read_fields(tmp_path, released=1).labels
    columns = {"station": ["A", "B"], "lon": [179.02, 181.5], "lat": 42, "stop": at(12.2)}
    table = pd.DataFrame(columns).assign(value=1, unit="Bq/m3")
    assert pair(samples_from_frame(table), labels).tolist() == [1, 0]
    with pytest.raises(InputError, match="row 1: no field"):
        pair(samples_from_frame(table.assign(lon=[179.5, 181.5])), labels)


def test_a_field_that_ends_before_its_sample_cannot_excuse_a_later_release(tmp_path):
    quiet = SAMPLE._replace(name="Q")
    run = FlexpartRun([SAMPLE], GRID, 4, flexpart_run().seconds)
    write_flexpart_binary(tmp_path / "P", run)
    write_flexpart_binary(tmp_path / "Q", run._replace(samples=[quiet]))
    (tmp_path / "Q/grid_time_20200301090000_001").unlink()
    table = pd.DataFrame(
        {"id": ["P", "Q"], "stop": at(12), "value": ["1", "<0.1"], "unit": "Bq/m3"}
    )
    case = Case(table, read_fields(tmp_path))
    problem = prepare(case)
    assert problem.domain.hours == 9
    assert "ends already at 2020-03-01T09:00Z" in problem.warnings[0]
    with pytest.raises(InputError, match=r"row 2 \(Q\): its field is unknown at 2020-03-01T11"):
        prepare(replace(case, source=Source(time=(at(0), at(11)))))
    write_fields(case.fields, tmp_path / "srs.nc")
    assert prepare(replace(case, fields=read_fields(tmp_path / "srs.nc"))).domain.hours == 9
    with pytest.raises(InputError, match=r"Q: its field ends at .* make the rest zero"):
        write_fields(case.fields, tmp_path / "srm", srm=True)


def test_runs_whose_files_have_one_name_are_told_apart_by_their_folders(tmp_path):
    for station in ("STA", "STB"):
        (tmp_path / station / "output").mkdir(parents=True)
        write_cdump(tmp_path / station / "output/cdump")
    labels = read_fields(tmp_path, released=1).labels
    assert labels["sample"].values.tolist() == ["STA/output/cdump", "STB/output/cdump"]
    for column in ("id", "station"):
        table = pd.DataFrame({column: ["stb", "STA"], "stop": at(12), "value": 1, "unit": "Bq/m3"})
        assert pair(samples_from_frame(table), labels).tolist() == [1, 0]


def test_a_field_for_another_place_or_period_is_named(tmp_path):
    case = case_of(read_fields(write_flexpart_binary(tmp_path, flexpart_run())))
    assert prepare(case).warnings == []
    moved = replace(case, samples=case.samples.assign(lon=170, lat=42, start=at(1)))
    place, period = prepare(moved).warnings
    assert ("another place" in place, "another start" in period) == (True, True)


def test_a_missing_last_hour_is_unknown_too(tmp_path):
    write_flexpart_binary(tmp_path, flexpart_run(step_s=-3600))
    (tmp_path / "grid_time_20200301110000_001").unlink()
    assert read_fields(tmp_path).labels["known_until"] == at(11)
