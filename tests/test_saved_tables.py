"""Workbooks, FREAR's layout and marked headings, for samples, sites and spectra."""

import io
from datetime import date, datetime, time

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

import jaxrecon
from jaxrecon import InputError, read_samples, read_sites, read_spectrum
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.io.samples import samples_from_frame
from one_cell import WRITERS
from small_case import at

CLEAN = """\
station,nuclide,stop,detected,value,uncertainty,threshold,unit
P,Xe-133,2020-03-01T12:00Z,true,1.234,0.1234,0.2,mBq/m3
Q,Xe-133,2020-03-04T12:00Z,false,,,0.2,mBq/m3
"""
HEADING = ["Station", "Nuclide", "Stop", "Detected", "Value", "Uncertainty", "Threshold", "Unit"]
ROWS = [
    ["P", "Xe-133", datetime(2020, 3, 1, 11, 59, 59, 999_000), True, 1.234, 0.1234, 0.2, "mBq/m³"],
    [],
    ["Q", "Xe-133", "2020-03-04 13:00+01:00", "no", "<0,2", None, None, "mBq m⁻³"],
]


def saved(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def assert_clean(samples, folder):
    clean = read_samples(saved(folder / "clean.csv", CLEAN))
    xr.testing.assert_allclose(samples.drop_vars("place"), clean.drop_vars("place"))
    assert samples.attrs["unit"] == "mBq/m3"


def test_a_workbook_of_samples_with_a_title_and_other_sheets(tmp_path):
    sheets = {"Notes": [["From the lab"]], "Stations": [["station", "lon", "lat"], ["P", 1, 2]]}
    sheets["Results"] = [["Results, March"], [], HEADING, *ROWS]
    samples = read_samples(workbook(tmp_path / "a.xlsx", **sheets))
    assert_clean(samples, tmp_path)
    assert samples["place"].values.tolist() == ["row 4", "row 6"]
    with pytest.raises(InputError, match="sheets Results, April could each be the sample table"):
        read_samples(workbook(tmp_path / "a.xlsx", **sheets, April=[HEADING, *ROWS]))
    (tmp_path / "old.xls").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    with pytest.raises(InputError, match=r"Save it as \.xlsx"):
        read_samples(tmp_path / "old.xls")


@pytest.mark.parametrize(
    "text",
    [
        "Station;Nuclide;Stop (UTC);Value [mBq/m³];Uncertainty (%);MDC (µBq/m3)\n"
        "P;Xe-133;01.03.2020 12:00;1,234;10,0;200\nQ;Xe-133;04.03.2020 12:00;<MDC;;200\n",
        "station,nuclide,collection stop (dd/mm/yyyy hh:mm),value,uncertainty (1σ),units,mdc\n"  # noqa: RUF001
        "P,Xe-133,01/03/2020 12:00,1.234,0.1234,mBq per m3,0.2\n"
        "Q,Xe-133,04/03/2020 12:00,≤ 200,,microBq/m3,\n",
    ],
)
def test_units_and_forms_in_the_headings(tmp_path, text):
    assert_clean(read_samples(saved(tmp_path / "a.csv", text)), tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stop", "stop (local time)", "stop is marked 'local time'"),
        ("stop", "stop (MST)", "stop is marked 'MST'"),
        ("uncertainty", "uncertainty (k=2)", "uncertainty is marked 'k=2'"),
        ("threshold", "threshold (ng/m3)", "threshold is marked 'ng/m3'"),
        ("value", "value (Bq/m3)", "row 2: the unit is 'mBq/m3', but the heading"),
    ],
)
def test_marks_that_could_change_the_meaning_are_refused(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_samples(saved(tmp_path / "a.csv", CLEAN.replace(old, new)))


def test_a_date_that_contradicts_its_heading(tmp_path):
    text = "station,stop (mm/dd/yyyy),value,unit\nP,12/10/1995,1,Bq/m3\nP,13/10/1995,1,Bq/m3\n"
    with pytest.raises(InputError, match=r"row 3: stop is '13/10/1995', which is not mm/dd"):
        read_samples(saved(tmp_path / "a.csv", text))


@pytest.mark.parametrize("heading", ["Uncertainty", "Uncertainty (%)", "Uncertainty %"])
def test_a_cell_that_excel_shows_as_a_percentage(tmp_path, heading):
    path = workbook(tmp_path / "a.xlsx", A=[[*HEADING[:5], heading, *HEADING[6:]], *ROWS])
    book = openpyxl.load_workbook(path)
    book["A"]["F2"].value, book["A"]["F2"].number_format = 0.1, "0%"
    book.save(path)
    assert_clean(read_samples(path), tmp_path)


FREAR = """\
Entity,Metric,Date,Value,Uncertainty,MDC Value
P, Xe-133, 2020-03-01 12:00, 1.234E+00, 1.234E-01, 2.E-1 \n\
Q, Xe-133, 2020-03-04 12:00, -0.05, 0.1, 2.E-1 \n"""


def test_frears_layout_with_detections_and_non_detections(tmp_path):
    path = saved(tmp_path / "input.dat", FREAR)
    with pytest.raises(InputError, match=r"no unit column.*at the top of the case file"):
        read_samples(path)
    samples = read_samples(path, "mBq/m3")
    measured = {name: samples[name].where(samples["detected"]) for name in ("value", "uncertainty")}
    assert_clean(samples.assign(measured), tmp_path)


def test_frears_table_takes_its_starts_and_places_from_the_fields(tmp_path):
    (tmp_path / "srm").mkdir()
    WRITERS["SRM of con2srs"](tmp_path / "srm")
    keys = 'srs = { path = "srm", coordinates = "centre", decay_applied = false }'
    case = saved(tmp_path / "case.toml", f'samples = "input.dat"\nunit = "mBq/m3"\n{keys}\n')
    saved(tmp_path / "input.dat", FREAR.split("Q")[0])
    samples = prepare(jaxrecon.load_case(case)).samples
    assert (samples["start"], samples["lon"], samples["start_from_field"]) == (at(9), -178.5, True)
    saved(tmp_path / "input.dat", FREAR.split("Q")[0].replace("133", "135"))
    with pytest.raises(InputError, match="decays too fast to trust the start"):
        prepare(jaxrecon.load_case(case))


def test_frears_real_table(data):
    samples = read_samples(data / "formats/srm/input_subexp1.dat", "Bq/m3")
    assert samples["detected"].sum() == 8
    last = samples.isel(sample=-1)
    assert (last["station"], last["value"], last["threshold"]) == ("WHTSH", 1.727009e-7, 1e-11)


def test_sites_in_a_workbook_or_with_semicolons(tmp_path):
    clean = read_sites(saved(tmp_path / "a.csv", "name,lon,lat\nMine,12.125,41.5\n7,-3,40\n"))
    rows = [["Sites"], ["Name", "Longitude (°E)", "LAT [deg]"], ["Mine", 12.125, 41.5], [7, -3, 40]]
    text = "\ufeffSites\n\nNAME;Long;Lat\nMine;12,125;41,5\n;;\n7;-3;40\n"
    for path in (workbook(tmp_path / "a.xlsx", Sites=rows), saved(tmp_path / "b.csv", text)):
        xr.testing.assert_equal(read_sites(path).drop_vars("place"), clean.drop_vars("place"))
    with pytest.raises(InputError, match="lon is marked '°W'"):
        read_sites(saved(tmp_path / "b.csv", "name,lon (°W),lat\nMine,12,41\n"))


def test_a_spectrum_in_a_workbook(tmp_path):
    table = pd.DataFrame(
        {"Energy (keV)": 1.125 + np.arange(32) / 4, "Counts": np.arange(32) ** 3 % 1009}
    )
    table.to_csv(text := io.StringIO(), index=False)
    clean = read_spectrum(saved(tmp_path / "a.csv", text.getvalue()))
    rows = [["Sample 7, detector B"], [], list(table), *table.itertuples(index=False, name=None)]
    path = workbook(tmp_path / "a.xlsx", Notes=[["live time", 100]], Spectrum=rows)
    xr.testing.assert_equal(read_spectrum(path), clean)
    workbook(path, Blank=[["counts"], *[[1]] * 32], Spectrum=rows)
    with pytest.raises(InputError, match="could be a spectrum are Blank, Spectrum"):
        read_spectrum(path)
    xr.testing.assert_equal(read_spectrum(path, record=2), clean)


@pytest.mark.parametrize("notes", [('"filter torn', ""), ('"', '"')])
def test_a_lone_quote_loses_no_row(tmp_path, notes):
    rows = zip(CLEAN.splitlines(), ("note", *notes), strict=True)
    with pytest.raises(InputError, match='row 2: a cell that opens with " runs on'):
        read_samples(saved(tmp_path / "a.csv", "".join(f"{row},{note}\n" for row, note in rows)))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("unit\n", "unit,note\n").replace("m3\nQ", 'm3,"torn,\nand wet"\nQ'),
        "# value, threshold, in mBq/m3\n" + CLEAN,
        "# " + CLEAN,
        CLEAN.replace("stop", "stop_time"),
        CLEAN.replace("false,,,0.2", "false,<0.2,,0.05"),
        *(
            CLEAN.replace("stop", heading).replace("T12:00Z", ",12:00")
            for heading in ("stop,stop_time", "End date,End time (UTC)", "stop,Time")
        ),
    ],
)
def test_other_ways_to_type_the_table(tmp_path, text):
    assert_clean(read_samples(saved(tmp_path / "a.csv", text)), tmp_path)


@pytest.mark.parametrize(
    ("heading", "clock", "message"),
    [
        ("stop,hhmm", ",12:00", "stop holds only dates, and hhmm may hold their times"),
        ("stop,stop time (local)", ",12:00", "stop_time is marked 'local'"),
        ("stop", " 07:00-19:00", "which is a range"),
    ],
)
def test_a_time_of_day_is_never_dropped(tmp_path, heading, clock, message):
    text = CLEAN.replace("stop", heading).replace("T12:00Z", clock)
    with pytest.raises(InputError, match=message):
        read_samples(saved(tmp_path / "a.csv", text))


def test_a_date_beside_its_time_in_a_workbook_and_among_sites(tmp_path):
    heading = [*HEADING[:2], "Stop date", "Stop time", *HEADING[3:]]
    rows = [
        [*row[:2], date(2020, 3, day), time(12), *row[3:]]
        for row, day in zip(ROWS[::2], (1, 4), strict=True)
    ]
    assert_clean(read_samples(workbook(tmp_path / "a.xlsx", A=[heading, *rows])), tmp_path)
    text = "name,lon,lat,date,time_utc\nMine,1,2,2020-03-01,09:00\nPit,3,4,,\n"
    times = read_sites(saved(tmp_path / "a.csv", text))["time"].values
    np.testing.assert_array_equal(times, np.array(["2020-03-01T09:00", "NaT"], "M8[ns]"))


def test_a_formula_without_a_result_is_not_a_blank(tmp_path):
    rows = [HEADING, [*ROWS[0][:6], "=2*E2", "mBq/m3"]]
    with pytest.raises(InputError, match="row 2: threshold is 'a formula with no saved result'"):
        read_samples(workbook(tmp_path / "a.xlsx", A=rows))


def test_a_frame_with_one_column_twice():
    frame = pd.read_csv(io.StringIO(CLEAN)).assign(Value=1)
    with pytest.raises(InputError, match="column value appears twice"):
        samples_from_frame(frame)


def test_a_spectrum_as_pandas_saves_it(tmp_path):
    counts = pd.Series(np.arange(32) ** 3 % 1009)
    counts.to_csv(tmp_path / "a.csv")
    np.testing.assert_array_equal(read_spectrum(tmp_path / "a.csv"), counts)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("keV;cps", "row 2: the units are 'keV;cps'"),
        ("(MeV);(1/s)", "row 2: the units are"),
        ("0;2.000", "row 2: the count is '2.000', which could be thousands"),
    ],
)
def test_counts_that_may_be_something_else(tmp_path, line, message):
    rows = "".join(f"{energy};5\n" for energy in range(1, 33))
    with pytest.raises(InputError, match=message):
        read_spectrum(saved(tmp_path / "a.csv", f"energy;counts\n{line}\n{rows}"))
