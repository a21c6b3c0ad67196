"""Cut-off, garbled and oversized files give our own error, and nothing else."""

import gzip
import struct
import tracemalloc
import zipfile
from contextlib import contextmanager, suppress

import h5netcdf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxrecon import InputError, read_fields, read_samples, read_sites, read_spectrum, write_fields
from jaxrecon.io import srm_file
from jaxrecon.io.winds import read_winds, wind_values
from one_cell import WRITERS
from test_footprints import winds
from test_saved_tables import CLEAN, HEADING, ROWS, saved, workbook


def fields_of(kind, file):
    def make(folder):
        path, keys = WRITERS[kind](folder)
        return folder / file, lambda: read_fields(path, **keys).read_sparse(0)

    return make


def converted(folder):
    path, keys = WRITERS["packed cdump"](folder)
    write_fields(read_fields(path, **keys), path := folder / "srs.nc")

    def read():
        try:
            (fields := read_fields(path)).read_sparse(0)
        finally:
            with suppress(NameError):
                fields.close()

    return path, read


def winds_in(engine):
    def make(folder):
        winds().isel(lon=slice(3), lat=slice(3)).to_netcdf(
            path := folder / "winds.nc", engine=engine
        )

        def read():
            with read_winds(path) as opened:
                wind_values(opened, "u"), wind_values(opened, "v")

        return path, read

    return make


def table(reader, write):
    return lambda folder: (path := write(folder), lambda: reader(path))


SPECTRUM = [["energy", "counts"], *([row + 0.5, row % 7] for row in range(20))]
FILES = {
    "SRM": fields_of("SRM of con2srs", "P.srm"),
    "gzipped SRM": fields_of("SRM of CWAO", "P.txt.gz"),
    "cdump": fields_of("packed cdump", "P.cdump"),
    "unpacked cdump": fields_of("unpacked cdump", "P.cdump"),
    "FLEXPART header": fields_of("FLEXPART binary", "header"),
    "FLEXPART grid": fields_of("FLEXPART binary", "grid_time_20200301060000_001"),
    "FLEXPART NetCDF": fields_of("FLEXPART NetCDF", "grid_time.nc"),
    "sensitivity NetCDF": converted,
    "winds": winds_in("h5netcdf"),
    "classic winds": winds_in("scipy"),
    "samples": table(read_samples, lambda to: saved(to / "a.csv", CLEAN)),
    "workbook": table(read_samples, lambda to: workbook(to / "a.xlsx", A=[HEADING, *ROWS])),
    "sites": table(
        read_sites, lambda to: saved(to / "a.csv", "name;lon;lat;time\nA;1,5;2;1.2.2020")
    ),
    "spectrum workbook": table(read_spectrum, lambda to: workbook(to / "a.xlsx", A=SPECTRUM)),
}
# The others state no length, or hold what is not needed at their end.
SEALED = [name for name in FILES if name not in ("SRM", "FLEXPART header", "samples", "sites")]
PLACES = st.floats(0, 1, exclude_max=True) | st.integers(0, 999).map(lambda n: n / 1000)
JUNK = st.binary(min_size=1, max_size=4) | st.sampled_from(
    [b"\xff" * 4, b"\0" * 8, b"\x7f\xff\xff\x7f", b"-", b"\n", b'"', b"e99", b"nan", b";", b" "]
)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    made = {}
    for name, make in FILES.items():
        path, read = make(tmp_path_factory.mktemp("damaged"))
        read()
        made[name] = path, path.read_bytes(), read
    return made


def replace(path, content):
    path.unlink()  # HDF5 would otherwise take it for the file that it has seen.
    path.write_bytes(content)


@pytest.mark.parametrize("name", FILES)
@given(share=PLACES)
def test_cut_off_files(prepared, name, share):
    path, content, read = prepared[name]
    replace(path, content := content[: int(share * len(content))])
    # A cdump that ends with a period is a shorter run, and what lies before that is unknown.
    shorter = "cdump" in name and content[-4:] in (b"\0\0\0\x0c", b"\0\0\0\x14", b"\0\0\1\4")
    with pytest.raises(InputError) if name in SEALED and not shorter else suppress(InputError):
        read()


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", FILES)
@settings(max_examples=60)
@given(edits=st.lists(st.tuples(PLACES, JUNK, st.booleans()), min_size=1, max_size=3))
def test_garbled_files(prepared, name, edits):
    path, content, read = prepared[name]
    for share, junk, inserted in edits:
        place = int(share * len(content))
        content = content[:place] + junk + content[place + len(junk) * (not inserted) :]
    replace(path, content)
    try:
        read()
    except InputError as error:
        assert str(path.parent) in str(error)


def test_a_heap_on_which_hdf5_would_spin(prepared):
    path, content, read = prepared["winds"]
    entry = content.index(b"GCOL") + 16
    replace(path, content[:entry] + bytes(16) + content[entry + 16 :])
    with pytest.raises(InputError, match=f"byte {entry}: the file is damaged"):
        read()


@contextmanager
def refused_in_little_memory(message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            yield
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


HEADER = '20 41 20200301 00 20200301 12 1 12 3 3 0.5 0.5 "P"'


@pytest.mark.parametrize(
    ("header", "filling", "message"),
    [
        (HEADER.replace("0.5 0.5", "0.01 0.01"), b"", "648,000,000 cells, past the limit"),
        (f"{HEADER} 0 0 900000 900000", b"", "cells, past the limit"),
        (HEADER.replace("12 3 3", "9e9 3 3"), b"", "steps, past the limit"),
        (HEADER, b"\n", "inflate at most 100 times"),
        (HEADER, b"0", "a row has over 1000 characters"),
        (HEADER, b"41 20 1 1e-13\n", "an earlier row has the same cell"),
    ],
)
def test_srm_headers_and_gzips_past_the_limits(tmp_path, header, filling, message):
    block = gzip.compress(filling * (10**7 // max(len(filling), 1)))
    (tmp_path / "a.srm.gz").write_bytes(gzip.compress(f"{header}\n".encode()) + 300 * block)
    with refused_in_little_memory(message):
        read_fields(tmp_path, coordinates="centre")


def test_a_plain_srm_file_past_the_limit(tmp_path):
    with (tmp_path / "a.srm").open("w") as file:
        file.write(f"{HEADER}\n")
        file.truncate(srm_file.MAX_TEXT_BYTES + 1)
    with refused_in_little_memory("at most 2 GB"):
        read_fields(tmp_path, coordinates="centre")


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("cdump", struct.pack(">2i", 7, 9), struct.pack(">2i", 30_000, 30_000), "cells, past"),
        ("cdump", b"\0\0\0\x20NARR", b"\x7f\0\0\x20NARR", "cut off or damaged"),
        (
            "FLEXPART header",
            struct.pack("<2i", 9, 7),
            struct.pack("<2i", 10**6, 10**6),
            "cells, past",
        ),
        (
            "FLEXPART header",
            struct.pack("<3i", 8, 3, 1),
            struct.pack("<3i", 8, 3, 10**9),
            "samples",
        ),
    ],
)
def test_binary_headers_past_the_limits(prepared, name, old, new, message):
    path, content, read = prepared[name]
    replace(path, content.replace(old, new, 1))
    with refused_in_little_memory(message):
        read()


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((9, 9, 10**10, 9), "lat has 10,000,000,000 entries"),
        ((9, 9, 10**5, 10**5), "cells, past"),
        ((10**6, 9, 9, 9), "samples, past"),
    ],
)
def test_netcdf_headers_past_the_limits(tmp_path, sizes, message):
    with h5netcdf.File(tmp_path / "srs.nc", "w") as file:
        file.dimensions = dict(zip(("sample", "time", "lat", "lon"), sizes, strict=True))
        file.create_variable("lat", ("lat",), "f8", chunks=(9,))
        file.create_variable("srs", tuple(file.dimensions), "f4", chunks=(1, 1, 9, 9))
    with refused_in_little_memory(message):
        read_fields(tmp_path / "srs.nc")


def test_tables_past_the_limits(tmp_path):
    path = workbook(tmp_path / "a.xlsx", A=[HEADING, *ROWS])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as book, book.open("more", "w") as part:
        for _ in range(21):
            part.write(bytes(10**7))
    with refused_in_little_memory("may unpack to 200 MB"):
        read_samples(path)
    with pytest.raises(InputError, match="more than 2000 rows"):
        read_sites(saved(tmp_path / "a.csv", "name,lon,lat\n" + "A,1,2\n" * 10**6))
