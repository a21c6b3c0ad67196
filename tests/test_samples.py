"""The sample table, as people save it and as they get it wrong."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from jaxrecon import InputError, read_samples
from jaxrecon.io.samples import samples_from_frame
from jaxrecon.io.units import concentration_unit

CLEAN = """\
id,station,start,stop,detected,value,uncertainty,threshold,unit
007,NA,2013-04-12T19:00Z,2013-04-13T07:00Z,true,1.25,0.1,0.2,mBq/m3
008,NA,2013-04-13T07:00Z,2013-04-13T19:00Z,false,,,0.2,mBq/m3
"""


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "samples.csv").write_bytes(text.encode(encoding))
        return read_samples(tmp_path / "samples.csv").drop_vars("place")

    return write_and_read


def test_the_clean_table(read):
    samples = read(CLEAN)
    assert samples["id"].values.tolist() == ["007", "008"]
    assert samples["station"].values.tolist() == ["NA", "NA"]
    assert samples["detected"].values.tolist() == [True, False]
    assert samples["stop"].values[0] == np.datetime64("2013-04-13T07:00")
    np.testing.assert_array_equal(samples["value"], [1.25, np.nan])


def dates(pattern):
    text = CLEAN
    for time in pd.date_range("2013-04-12T19:00", periods=3, freq="12h"):
        text = text.replace(f"{time:%Y-%m-%dT%H:%M}Z", time.strftime(pattern))
    return text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", ",,\n"),
        "Results, April\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("id,station", "ID,Station").replace("true", "YES").replace("false", "No"),
        CLEAN.replace("false,,,0.2", ",<0.2,,"),
        CLEAN.replace("false,,", "false,<MDC,n/a"),
        CLEAN.replace("0.2,mBq/m3\n008", "0.2,mBq m⁻³\n008").replace(
            ",,0.2,mBq/m3", ",,200,µBq/m³"
        ),
        CLEAN.replace("2013-04-13T07:00Z", "2013-04-13 16:00:00+09:00"),
        dates("%d.%m.%Y %H:%M"),
        dates("%d/%m/%Y %H:%M"),
        dates("%m/%d/%Y %I:%M %p"),
        dates("%d %b %Y %H:%M UTC"),
        dates("%Y/%m/%d %H:%M"),
    ],
)
def test_other_spellings_give_the_same_samples(read, text):
    xr.testing.assert_allclose(read(text), read(CLEAN))


def test_a_data_frame_gives_the_same_samples(read, tmp_path):
    clean = read(CLEAN)
    frame = pd.read_csv(tmp_path / "samples.csv", dtype={"id": str}, parse_dates=["start", "stop"])
    xr.testing.assert_equal(
        samples_from_frame(frame.assign(station="NA")).drop_vars("place"), clean
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.2,mBq/m3\n008", "0.2,pCi/L\n008", r"row 2 \(007\): the unit is 'pCi/L'.*mBq/m3"),
        ("0.2,mBq/m3\n008", "0.2,MBQ/M3\n008", r"row 2 \(007\): the unit is 'MBQ/M3'"),
        (",,0.2,mBq/m3", ",,0.2,ng/m3", r"row 3 \(008\).*activities or masses"),
        ("2013-04-12T19", "2013-04-14T19", r"row 2 \(007\): the stop is not after the start"),
        ("2013-04-12T19", "2013-04-13T07", r"row 2 \(007\): the stop is not after the start"),
        ("2013-04-13T19", "2013-04-13T07:00Z#", r"row 3 \(008\): stop is"),
        ("T07:00Z,2013-04-13T19", "T01:00Z,2013-04-13T07", r"row 3 .*same station and stop"),
        ("2013-04-12T19:00Z", "03/04/2013 19:00", r"row 2 .*first or second"),
        ("2013-04-12T19:00Z", "19:00", r"row 2 .*four-digit year"),
        ("2013-04-12T19:00Z", "12.04.2013 19:00 CET", r"row 2 .*time zone"),
        ("1.25", "NaN", r"row 2 \(007\): a detection has the value 'NaN'"),
        ("1.25", "", r"row 2 \(007\): a detection has the value ''"),
        ("1.25", "0", r"row 2 \(007\): a detection has the value '0'"),
        ("1.25", "inf", r"row 2 \(007\): value is 'inf'"),
        ("1.25", '"1,250"', r"row 2 .*decimal or thousands"),
        ("1.25", "1,25", r"row 2: 10 cells under 9"),
        ("0.1", "-0.1", r"row 2 .*uncertainty is '-0.1'"),
        ("false", "", r"row 3 .*neither a detection nor a non-detection"),
        ("false,,", ",-999,", r"row 3 .*neither a detection nor a non-detection"),
        ("false", "maybe", r"row 3 .*Write true or false"),
        (",,,0.2", ",,,", r"row 3 .*no threshold"),
        ("true", "false", r"none of its 2 rows is a detection"),
        ("008", "007", r"row 3 .*'007' is repeated"),
        ("uncertainty", "uncertainity", r"Rename it uncertainty"),
        (",unit", ",remark", r"no unit column"),
        (CLEAN, "", r"no header row"),
    ],
)
def test_bad_rows_are_named_with_their_file(read, old, new, message):
    with pytest.raises(InputError, match=rf"samples\.csv.*{message}"):
        read(CLEAN.replace(old, new))


def test_another_encoding_is_named(read):
    with pytest.raises(InputError, match="Save the sample table as UTF-8"):
        read(CLEAN, "utf-16")


@pytest.mark.parametrize(
    ("text", "amount", "factor"),
    [
        ("Bq/m3", "Bq", 1),
        ("mbq m-3", "Bq", 1e3),
        ("μBq/m^3", "Bq", 1e6),
        ("MBq/m3", "Bq", 1e-6),
        ("kg m**-3", "kg", 1),
        ("pg/m3", "kg", 1e15),
    ],
)
def test_units(text, amount, factor):
    assert concentration_unit(text)[1:] == (amount, pytest.approx(factor))
