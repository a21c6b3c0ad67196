"""Spectrum files give their counts and channel centres, or a message that names the fault."""

import hashlib
import json
import struct
import sys

import numpy as np
import pytest
import xarray as xr
from scipy.optimize import curve_fit

from jaxrecon.io.errors import InputError
from jaxrecon.io.spectrum import read_spectrum
from jaxrecon.io.spectrum_checks import checked_spectrum

CHANNEL = np.arange(32)
COUNTS = CHANNEL * 7919 % 1500 + 3
ENERGY = 990.25 + 0.75 * CHANNEL


@pytest.fixture
def read(tmp_path):
    def read(content, name="spectrum.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_spectrum(path, **options)

    return read


@pytest.fixture
def spectra(data):
    return data.parent / "spectra"


@pytest.fixture
def library():
    return pytest.importorskip("SpecUtils")


def said(spectrum):
    return " ".join(json.loads(spectrum.attrs["warnings"]))


def table(header, row="{e},{n}", counts=COUNTS, skip=None):
    rows = [
        row.format(i=i, e=e, n=n, mev=e / 1e3, ev=e * 1e3, comma=str(e).replace(".", ","))
        for i, e, n in zip(CHANNEL, ENERGY, counts, strict=True)
        if i != skip
    ]
    return "\n".join([header, *rows, ""])


def spe(counts=COUNTS, tail="$MCA_CAL:\n2\n990.25 0.75 keV\n"):
    return f"$SPEC_ID:\nµ\n$MEAS_TIM:\n10 11\n$DATA:\n0 31{table('', '{n}', counts)}{tail}"


def chn():
    header = struct.pack("<h6xII12xHH", -1, 550, 500, 0, 32)
    trailer = struct.pack("<h2x3f", -102, 990.25, 0.75, 0).ljust(512, b"\0")
    return header + COUNTS.astype("<u4").tobytes() + trailer


def phd(first=1):
    rows = [f"{i + first} {' '.join(map(str, COUNTS[i : i + 5]))}" for i in range(0, 32, 5)]
    points = [f"{ENERGY[i]} {i + first} 0.01" for i in (2, 11, 30)]
    head = ["BEGIN IMS2.0", "#Acquisition", "2008/12/25 00:04:54.0 11 10", "#g_Energy"]
    return "\n".join([*head, *points, "#g_Spectrum", "32 2700", *rows, "STOP", ""])


def amptek():
    head = "<<PMCA SPECTRUM>>\nGAIN - 2\nLIVE_TIME - 10\nREAL_TIME - 11\n"
    points = "<<CALIBRATION>>\nLABEL - keV\n1 991\n21 1006\n"
    return head + points + table("<<DATA>>", "{n}") + "<<END>>\n"


def n42(*records, deviation=""):
    measurements = "".join(
        f'<RadMeasurement id="m{number}"><MeasurementClassCode>{kind}</MeasurementClassCode>'
        '<RealTimeDuration>PT11S</RealTimeDuration><Spectrum energyCalibrationReference="c">'
        f"<LiveTimeDuration>PT10S</LiveTimeDuration><ChannelData>{' '.join(map(str, counts))}"
        "</ChannelData></Spectrum></RadMeasurement>"
        for number, (kind, counts) in enumerate(records)
    )
    return (
        '<?xml version="1.0"?><RadInstrumentData xmlns="http://physics.nist.gov/N42/2011/N42">'
        f'<EnergyCalibration id="c"><CoefficientValues>0 10 0</CoefficientValues>{deviation}'
        f"</EnergyCalibration>{measurements}</RadInstrumentData>"
    )


@pytest.mark.parametrize(
    "content",
    [
        table("energy,counts"),
        table("\ufeffCOUNTS, Energy [keV]", "{n}.0, {e}").replace("\n", "\r\n\r\n"),
        table("Gross counts\n\nChannel;Energy (keV);Counts", "{i};{comma};{n}") + ";;\n",
        table('"Energy (MeV)","Counts"', '"{mev}","{n}"'),
        table("energy,counts", '"{comma}",{n}'),
        table("# energy,counts", "{e:.18e} {n:.18e}"),
        table("Energy [eV]   Counts", "  {ev}   {n}"),
        table("\tenergy_keV\tcounts", "{i}\t{e}\t{n}"),
        table(""),
        table("energy,counts\nMeV,-", "{mev},{n}"),
        table("Sample 7", "{n}\t{comma}\t{i}"),
    ],
    ids=range(11),
)
def test_tables_as_people_save_them(read, content):
    spectrum = read(content)
    assert (spectrum.name, spectrum.dims, spectrum.dtype) == ("counts", ("channel",), np.float64)
    np.testing.assert_array_equal(spectrum, COUNTS)
    np.testing.assert_array_equal(spectrum["channel"], CHANNEL)
    np.testing.assert_allclose(spectrum["energy"], ENERGY, rtol=1e-12)
    assert spectrum.attrs["sha256"] == hashlib.sha256(content.encode()).hexdigest()


@pytest.mark.parametrize(
    "form", [("counts", "{n}"), ("", "{n}"), ("channel,counts", "{i},{n}"), ("", "{i} {n}")]
)
def test_a_table_without_energies_gets_no_scale(read, form):
    spectrum = read(table(*form))
    np.testing.assert_array_equal(spectrum, COUNTS)
    assert set(spectrum.coords) == {"channel"}
    assert ("no header" in said(spectrum)) == (not form[0])


def test_a_calibration_replaces_the_scale_and_counts_from_channel_zero(read):
    spectrum = read(table("ch,energy,counts", "{i},0,{n}", skip=0), calibration=[1, 2, 0, 0, 1e-3])
    assert spectrum["channel"][0] == 1
    assert spectrum["energy"].sel(channel=10) == pytest.approx(31)
    with pytest.raises(InputError, match="gap"):
        read(table("energy,counts", skip=5), calibration=[0, 1])


@pytest.mark.parametrize(
    ("calibration", "message"),
    [([0, 1, -0.1], "channel 6.*not increasing"), ([5], "two or more"), ([0, np.nan], "finite")],
)
def test_a_bad_calibration(read, calibration, message):
    with pytest.raises(InputError, match=message):
        read(spe(), calibration=calibration)


@pytest.mark.parametrize("form", [("energy", "{e}"), ("Energy (MeV)", "{mev}"), ("E", "{comma}")])
def test_single_events(read, form):
    events = read(table(*form))
    assert (events.name, events.dims) == ("energy", ("event",))
    np.testing.assert_allclose(events, ENERGY)
    xr.testing.assert_identical(checked_spectrum(events), events)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table("energy,counts", counts=COUNTS - 4), "row 2: the count is -1.*background spectrum"),
        (table("energy,counts", counts=COUNTS / 2), "row 2 .*is 1.5.*not rates"),
        (table("energy,cps"), "'cps'.*not rates"),
        (table("count rate", "{n}"), "not rates"),
        (table("energy,counts", counts=[*COUNTS[1:], "nan"]), "row 33.*not finite"),
        (table("energy,counts", counts=[*COUNTS[1:], "x"]), "row 33: counts is 'x'"),
        (table("energy,counts", counts=COUNTS * 0), "every count is zero"),
        (table("energy,counts", skip=1), "row 3: .*gap below 991.75"),
        (table("channel,counts", "{i},{n}", skip=9), "row 11 .*channel is 10"),
        (table("", "{i},{n}", skip=9), "row 11 .*channel is 10"),
        (table("energy,counts", "{comma},{n}"), "row 2: more cells"),
        (table("energy;counts", "{e};1,234"), "decimal or thousands"),
        (table("energy,counts,counts", "{e},{n},{n}"), "more than one column of counts"),
        (table("energy,counts").replace("990.25", "#N/A"), "row 2: the energy is missing"),
        (table("x,y"), "columns are x, y"),
        (table("energy (J),counts"), "columns are energy j, counts"),
        (table("", "{e}"), "no header.*single events"),
        ("counts\n1\n2\n", "2 channels"),
        ("", "empty"),
        (table("energy,counts").encode("utf-16"), "UTF-8"),
        (spe(tail="$MCA_CAL:\n2\n100 -1\n"), "not increasing"),
        (spe() + spe(), "second spectrum"),
        (spe(tail="5\n6\n"), "34 channels where its header says 32"),
        (phd().replace("\n11 ", "\n16 "), "channel 16, not 11"),
    ],
    ids=range(24),
)
def test_refusals_name_the_file_place_and_cause(read, content, message):
    with pytest.raises(InputError, match=rf"spectrum\.csv.*{message}"):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        spe(),
        spe(tail="$ENER_FIT:\n990,25 0,75\n$NEW:\nx\n$MCA_CAL:\n3\n0 0 0\n"),
        spe(tail="$MCA_CAL:\n%2\n0.99025 0.00075 MeV\n"),
        chn(),
        phd(0),
        phd(1),
        amptek(),
        table("energy,counts"),
    ],
    ids=range(8),
)
def test_formats_are_known_by_content_and_keep_their_end_channels(read, content, monkeypatch):
    monkeypatch.setitem(sys.modules, "SpecUtils", None)
    spectrum = read(content, "other.spe")
    np.testing.assert_array_equal(spectrum, COUNTS)
    np.testing.assert_allclose(spectrum["energy"], ENERGY)
    assert (spectrum.attrs.get("live_time", 10), spectrum.attrs.get("real_time", 11)) == (10, 11)
    assert not said(spectrum)


@pytest.mark.parametrize("content", [spe(), chn(), phd(), amptek()], ids=range(4))
@pytest.mark.parametrize("share", [0.2, 0.5, 0.75, 0.96])
def test_cut_off_files(read, content, share):
    with pytest.raises(InputError, match="cut off"):
        read(content[: int(share * len(content))])


def test_large_counts_are_exact(read):
    counts = ["2.5e+06", *COUNTS[2:], 16777217]
    for content in spe(counts), table("energy,counts", counts=counts):
        assert read(content).values[[0, -1]].tolist() == [2_500_000, 16_777_217]


def test_stored_polynomials(read):
    assert read(spe(tail="$MCA_CAL:\n5\n1 1 1 1 1\n"))["energy"][2] == 31
    placeholder = spe(tail="$MCA_CAL:\n3\n0 0 0\n")
    assert "energy" not in read(placeholder).coords
    assert "(0 0 0)" in said(read(placeholder))
    assert not said(read(placeholder, calibration=[0, 2]))


def test_n42_gives_lower_edges_and_deviation_pairs(read, library):
    plain = read(n42(("Foreground", COUNTS)))
    np.testing.assert_allclose(plain["energy"], 10 * CHANNEL + 5)
    pairs = "<EnergyValues>0 155 320</EnergyValues>"
    pairs += "<EnergyDeviationValues>0 4 0</EnergyDeviationValues>"
    bent = read(n42(("Foreground", COUNTS), deviation=pairs))
    assert bent["energy"].values[15] == pytest.approx(159, abs=0.15)
    with pytest.raises(InputError, match="rounded"):
        read(n42(("Foreground", [16777217, *COUNTS[1:]])))


def test_the_background_is_not_added(read, library):
    content = n42(("Background", 2 * COUNTS), ("Foreground", COUNTS))
    np.testing.assert_array_equal(read(content), COUNTS)
    assert "Left out: 1 (background" in said(read(content))
    np.testing.assert_array_equal(read(content, record=1), 2 * COUNTS)
    with pytest.raises(InputError, match="no record 3"):
        read(content, record=3)


@pytest.mark.parametrize(
    ("kind", "centre"),
    [("SpcBinaryInt", 0), ("SpcAscii", 0), ("Cnf", 1), ("Pcf", 0.5), ("N42_2006", 0.5)],
)
def test_vendor_conventions_and_cut_off_files(tmp_path, read, library, capfd, kind, centre):
    counts = np.tile(COUNTS, 4)
    file, record = library.SpecFile(), library.Measurement.new()
    record.setGammaCounts(counts.astype(float).tolist(), 10, 11)
    record.setEnergyCalibration(library.EnergyCalibration.fromPolynomial(128, [1.0, 10.0]))
    file.addMeasurement(record, True)
    file.writeAllToFile(str(tmp_path / "whole"), getattr(library.SaveSpectrumAsType, kind))
    spectrum = read_spectrum(tmp_path / "whole")
    np.testing.assert_array_equal(spectrum, counts)
    np.testing.assert_allclose(spectrum["energy"], 1 + 10 * (np.arange(128) + centre), atol=1e-3)
    with pytest.raises(InputError, match="cut off"):
        read((tmp_path / "whole").read_bytes()[:-100])
    with pytest.raises(InputError, match="not a known spectrum format"):
        read(np.random.default_rng(0).bytes(5000), "noise.cnf")
    assert not capfd.readouterr().err


def test_without_the_library(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "SpecUtils", None)
    with pytest.raises(InputError, match="needs the package SandiaSpecUtils"):
        read(n42(("Foreground", COUNTS)))


def test_arrays_built_by_hand(read, tmp_path):
    whole = read(spe())
    xr.testing.assert_equal(checked_spectrum(xr.DataArray(COUNTS, {"energy": ENERGY})), whole)
    xr.testing.assert_equal(checked_spectrum(xr.DataArray(COUNTS)), whole.drop_vars("energy"))
    xr.testing.assert_identical(checked_spectrum(whole[5:]), whole[5:])
    whole.to_netcdf(tmp_path / "spectrum.nc", engine="h5netcdf")
    for bad, message in [
        (whole[::2], "steps of 1"),
        (whole.where(whole["channel"] != 7), "channel 7: .*not finite"),
        (xr.DataArray(COUNTS, {"keV": ENERGY}), "unknown coordinate 'keV'"),
        (whole.expand_dims("detector"), "one-dimensional"),
        (xr.DataArray(np.ones(2**20 + 1)), "1,048,577 channels"),
        (xr.DataArray(np.broadcast_to(1.0, 10**7 + 1), dims="event"), "10,000,001 events"),
    ]:
        with pytest.raises(InputError, match=message):
            checked_spectrum(bad)


def centroid(spectrum, energy, reach=2.5):
    near = spectrum[abs(spectrum["energy"] - energy) < reach]
    x, y = near["energy"].values, near.values

    def peak(x, height, centre, sd, level):
        return height * np.exp(-0.5 * ((x - centre) / sd) ** 2) + level

    return curve_fit(peak, x, y, [y.max(), energy, reach / 4, y.min()], np.sqrt(y + 1))[0][1]


@pytest.mark.parametrize(
    ("name", "size", "total", "calibrated"),
    [
        ("formats/Alcatraz14.Spc", 8192, 132978, True),
        ("formats/BEGe.CNF", 8192, 1559896, True),
        ("formats/ba133_source_640s_20100317.n42", 16384, 423991, True),
        ("formats/trinitite_sample_b.n42", 8192, 7783306, True),
        ("formats/deviation_pair_example.n42", 8192, 562192, True),
        ("formats/eu_calib_7cm.Spe", 16384, 4433622, True),
        ("formats/gui_test_data_cebr_cal.csv", 4096, 1637739, True),
        ("formats/nai_detector.spe", 1001, 398163, False),
        ("iaea1995/CALIB.CHN", 8192, 1393177, False),
        ("iaea2002/PITBIG.spe", 4096, 212181627, True),
        ("sanderson/BKG2.CHN", 4096, 110176, True),
        ("uranium/Unbekannt.Spe", 8192, 450343, True),
        ("xrf/Steel.spe", 2048, 5607017, False),
    ],
)
def test_real_files(spectra, library, read, name, size, total, calibrated):
    spectrum = read_spectrum(spectra / name)
    assert (spectrum.size, spectrum.sum(), "energy" in spectrum.coords) == (size, total, calibrated)
    if not name.endswith(".csv"):
        content = (spectra / name).read_bytes()
        with pytest.raises(InputError, match="cut off"):
            read(content[: len(content) * 9 // 10], "cut")


def test_real_lines_land_on_their_energies(spectra):
    ortec = read_spectrum(spectra / "formats/Mendocino_07-10-13_Acq-10-10-13.Spe")
    for line in 609.312, 1460.82:
        assert centroid(ortec, line) == pytest.approx(line, abs=0.05)
    station = read_spectrum(spectra / "station/sample.phd")
    assert centroid(station, 477.6) == pytest.approx(477.6, abs=0.05)
    assert (station.live_time, station.real_time) == (84162, 84305)
    xr.testing.assert_allclose(station, read_spectrum(spectra / "station/sample_rows_from_0.phd"))


@pytest.mark.parametrize(
    "names",
    [("formats/LaBr.TKA", "formats/LaBr.CNF"), ("iaea1995/STRAIGHT.CHN", "iaea1995/STRAIGHT.csv")],
)
def test_one_measurement_in_two_formats(spectra, library, names):
    np.testing.assert_array_equal(*(read_spectrum(spectra / name) for name in names))
