"""Sensitivity files, and how they meet the samples and the prior."""

import gzip
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from jaxrecon import Fields, InputError, read_fields
from jaxrecon.analysis.sources.problem import prepare
from small_case import at, small_case, small_fields, small_samples


def write_srm(path, rows, stop="20200301 12", hours=12, grid="", station="P", released="1e15"):
    header = f'20 41 20200229 12 {stop} {released} {hours} 3 3 0.5 0.5 "{station}" {grid}'
    text = "\n".join([header, *rows, ""]).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def open_srm(path, coordinates="centre", **options):
    return read_fields(path, coordinates=coordinates, **options).to_xarray()


def nonzero(fields):
    series = fields.isel(sample=0).sel(lat=slice(40, 46)).to_series()
    return {(time, lat, lon % 360): value for (time, lat, lon), value in series[series > 0].items()}


@pytest.mark.parametrize(
    ("name", "rows", "grid", "coordinates"),
    [
        ("a.srm", ["44.0 -170.0 2 3.0"], "", "centre"),
        ("a.srm.gz", ["44.0 190.0 2 3.0"], "160 40 81 13", "centre"),
        ("a.txt.gz", ["44.0 190.0 0 0.0 0.0", "", "44.0 190.0 1 3.0 0.5"], "", "centre"),
        ("a.srm", ["43.75 -170.25 2 3.0"], "", "corner"),
    ],
)
def test_one_cell_lands_at_one_place_and_time(tmp_path, name, rows, grid, coordinates):
    fields = open_srm(write_srm(tmp_path / name, rows, grid=grid), coordinates)
    assert nonzero(fields) == {(at(7.5), 44, 190): pytest.approx(3e-15, rel=1e-6, abs=0)}
    assert fields.shape[1:] == (4, 13, 81) if grid else fields.shape[3] == 720
    assert fields["sample"].values.tolist() == ["a"]


def test_srm_and_netcdf_give_the_same_model(tmp_path):
    fields = small_fields().coarsen(time=3).mean().assign_attrs(units="m-3")
    fields = fields.assign_coords(lon=10 + np.arange(9) / 2, lat=40 + np.arange(7) / 2)
    for sample, field in zip(small_samples().itertuples(), fields, strict=True):
        cells = field.to_series().items()
        rows = [
            f"{lat} {lon} {4 - time.hour // 3} {1e15 * value}" for (time, lat, lon), value in cells
        ]
        write_srm(
            tmp_path / f"{9 - sample.Index}.srm", rows, grid="10 40 9 7", station=sample.station
        )
    by_station = small_samples().drop(columns="id").assign(start=at(0), stop=at(12.2))
    first, second = (
        prepare(case).model.sensitivity.storage.parts[0]
        for case in (small_case(fields=fields), small_case(by_station, open_srm(tmp_path)))
    )
    np.testing.assert_allclose(first, second, rtol=1e-6)


def test_steps_that_do_not_line_up_are_weighted_by_overlap(tmp_path):
    write_srm(tmp_path / "a.srm", ["44 12 2 3.0"], stop="20200301 13")
    for name in "bc":
        write_srm(tmp_path / f"{name}.srm", [])
    fields = open_srm(tmp_path)
    assert nonzero(fields) == pytest.approx(
        {(at(7.5), 44, 12): 2e-15, (at(10.5), 44, 12): 1e-15}, abs=1e-21
    )
    assert fields["known_from"].values[0] == at(3)
    assert fields.sel(sample="b").max() == 0


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({}, ["44 12 1 3", "44.25 12 1 3"], r"row 3: not on the grid"),
        ({"grid": "10 40 9 7"}, ["44 12 1 3"], r"row 2: not on the grid"),
        ({}, ["44 12 1 3", "44 12 -1 3"], r"row 3: .*forward run"),
        ({}, ["44 12 1 3", "44 12 5 3"], r"row 3: the step is not among the 4"),
        ({}, ["44 12 1 3", "44 12 1 4"], r"row 3: .*same cell and step"),
        ({}, ["44 12 1 3", "44 12 2 NaN"], r"row 3: not a latitude"),
        ({}, ["44 12 1 3", "44 12"], r"row 3: not a latitude"),
        ({"released": "1e30"}, ["44 12 1 3"], r"row 1: .*true amount as released"),
        ({"grid": "10 40"}, [], r"row 1: 15 fields"),
        ({"stop": "20201301 12"}, [], r"cannot be read"),
    ],
)
def test_bad_srm_files_are_named(tmp_path, options, rows, message):
    with pytest.raises(InputError, match=rf"a\.srm.*{message}"):
        open_srm(write_srm(tmp_path / "a.srm", rows, **options)).load()


def test_srm_sets_that_cannot_be_trusted(tmp_path):
    path = write_srm(tmp_path / "a.srm.gz", ["44 12 1 3"])
    with pytest.raises(InputError, match="centres or the corners"):
        read_fields(path)
    write_srm(tmp_path / "b.srm", ["44.25 12.25 1 3"])
    with pytest.raises(InputError, match=r"b\.srm, row 2: not on the grid"):
        open_srm(tmp_path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"a\.srm\.gz: cannot be read"):
        open_srm(path)


def test_real_srm_files(data):
    canadian = open_srm(next((data / "formats/srm").glob("WHTSH*"))).sel(lat=slice(20, 90))
    assert canadian.attrs["first_index"] == 0
    last = canadian[0, -1].load()
    peak = last[last.argmax(...)]
    assert (float(peak.lon), float(peak.lat)) == pytest.approx((-110.69, 49.4), abs=0.5)
    assert peak.time == pd.Timestamp("2019-08-05T14:30")
    with pytest.raises(InputError, match="true amount as released"):
        open_srm(data / "formats/srm/wrong_mass.srm")
    mended = open_srm(data / "formats/srm/wrong_mass.srm", released=1.0)
    twin = open_srm(data / "twin/srm/TWN01_1995101718.srm.gz")
    np.testing.assert_array_equal(mended.sel(lon=twin.lon, lat=twin.lat), twin)


def test_a_grid_is_the_same_in_32_and_64_bits():
    grid = {"lon": 130.1 + 0.1 * np.arange(9), "lat": 40.1 + 0.1 * np.arange(7)}
    domains = [
        prepare(
            small_case(
                fields=small_fields().assign_coords({k: v.astype(kind) for k, v in grid.items()}),
                lon=(130.1, 130.9),
            )
        ).domain
        for kind in ("f4", "f8")
    ]
    assert domains[0] == domains[1]
    assert (domains[0].columns.count, domains[0].rows.count) == (9, 7)


def test_a_residence_time_of_ten_seconds_gives_one_millibecquerel():
    fields = small_fields()
    fields[:] = 0
    fields[:, 3] = 10 / (1e13 * 3600)
    model = prepare(small_case(fields=fields, release="constant", rate=1e9, duration_h=12)).model
    assert model.source(jnp.array([0.3, -0.2]))[1][0] == pytest.approx(1, rel=1e-5)


def with_value(value):
    fields = small_fields()
    fields[2, 3, 1, 4] = value
    return fields


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (small_case(fields=small_fields()[:5]), r"row 6 \(F\): no field .* Add the field"),
        (small_case(fields=small_fields().drop_vars("sample")), r"row 1 \(A\): no field"),
        (small_case(fields=small_fields().assign_coords(sample=list("ABCDEA"))), r"labelled A"),
        (small_case(fields=small_fields().assign_attrs(units="s")), r"units 's'"),
        (small_case(fields=small_fields().drop_isel(time=4)), r"time goes from .*regular axis"),
        (small_case(fields=small_fields().isel(time=[0, 1, 1, 2])), r"without repeats"),
        (small_case(fields=small_fields().isel(lat=0)), r"dimensions sample, time, lon"),
        (
            small_case(fields=with_value(np.nan)),
            r"sample C, time 2020-03-01T03:30.*lat 41.0, lon 14.0: .* nan",
        ),
        (small_case(fields=with_value(-1e-15)), r"sample C.* is -1e-15"),
        (
            small_case(fields=(small_fields() * 0).assign_attrs(units="m-3")),
            r"row 1 \(A\): no source within the prior",
        ),
        (small_case(lon=(5, 15)), r"source.lon runs from 5 to 15, outside the fields"),
        (small_case(lat=(41, 47)), r"source.lat runs from 41 to 47, outside the fields"),
        (small_case(time=(at(-1), at(5))), r"source.time runs from 2020-02-29T23:00Z"),
        (small_case(time=(at(1), at(13))), r"outside the fields"),
        (
            small_case(
                fields=small_fields().assign_coords(known_from=("sample", [at(0)] * 5 + [at(3)])),
                time=(at(0), at(9)),
            ),
            r"row 6 \(F\): its field is unknown at",
        ),
        (
            small_case(small_samples().assign(start=at(-30), stop=at(-20))),
            r"row 1 \(A\): this detection ends before",
        ),
        (
            small_case(small_samples().assign(start=at(-9), stop=[at(-1), *[at(24)] * 5])),
            r"row 1 \(A\): its collection does not go with",
        ),
        (
            small_case(small_samples().assign(start=at(9000), stop=at(9012))),
            r"row 1 \(A\): its collection does not go with",
        ),
        (small_case(fields=with_value(9.96921e36)), r"sample C.* is 9.96921e\+36"),
        (small_case(release="constant", duration_h=48), r"48 h does not fit in the 12 h"),
        (small_case(half_life=1e5), r"do not say whether they include"),
        (
            small_case(
                small_samples().assign(nuclide="Xx-1"), small_fields().assign_attrs(decay_applied=0)
            ),
            r"Xx-1 is unknown",
        ),
        (
            small_case(small_samples().assign(nuclide=["Xe-133"] * 4 + ["Xe-135", ""])),
            r"row 6 .*no nuclide, where other rows have Xe-133, Xe-135",
        ),
        (
            small_case(small_samples().drop(columns="uncertainty"), model_error=0.0),
            r"row 1 .*no uncertainty",
        ),
        (small_case(lon=12, lat=42, time=at(3), amount=1e12), r"every parameter is fixed"),
        (replace(small_case(), priors={"height": None}), r"no prior of 'height'"),
    ],
)
def test_cases_that_do_not_fit_their_fields(case, message):
    with pytest.raises(InputError, match=message):
        prepare(case)


def test_a_plain_srm_file_cut_inside_a_number(tmp_path):
    path = write_srm(tmp_path / "a.srm", ["44 12 1 0.3E+01", "44 12 2 0.3E-03"])
    whole = path.read_bytes()
    path.write_bytes(whole[:-1])
    assert len(nonzero(open_srm(path))) == 2
    for cut in (2, 5):
        path.write_bytes(whole[:-cut])
        with pytest.raises(InputError, match="ends in the middle"):
            open_srm(path)


def test_netcdf_with_time_bounds_and_stations_as_variables(tmp_path):
    dataset = small_fields().drop_vars("sample").to_dataset()
    edges = np.array([at(hour) for hour in range(13)], "M8[ns]")
    dataset = dataset.assign_coords(time=("time", edges[1:], {"bounds": "time_bnds"}))
    dataset["time_bnds"] = ("time", "end"), np.stack([edges[:-1], edges[1:]], 1)
    dataset["station"] = "sample", small_samples()["station"].to_numpy(str)
    dataset["stop"] = "sample", small_samples()["stop"].to_numpy()
    dataset.to_netcdf(
        tmp_path / "srs.nc",
        engine="h5netcdf",
        encoding={"time": {"units": "hours since 2020-01-01"}},
    )
    problem = prepare(small_case(fields=read_fields(tmp_path / "srs.nc")))
    assert problem.domain == prepare(small_case()).domain


def test_a_late_sample_that_shortens_the_prior_is_named():
    fields = small_fields().assign_coords(known_from=("sample", [at(0)] * 5 + [at(3)]))
    assert "begins only at 2020-03-01T03:00Z" in prepare(small_case(fields=fields)).warnings[0]


def test_labels_that_are_stored_as_bytes():
    fields = small_fields()
    names = [f"Zürich {number}" for number in range(fields.sizes["sample"])]
    stored = np.strings.encode(names)
    labels = Fields(fields.assign_coords(sample=stored, station=("sample", stored))).labels
    assert labels["sample"].values.tolist() == labels["station"].values.tolist() == names
