"""Whole commands: one with nothing cached, then one on a different input of similar size."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from reference_cases import data_folder, reference_case


def measure(arguments, cache):
    command = [Path(sys.executable).with_name("jaxrecon"), *arguments]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    before, start = len(list(cache.glob("*-cache"))), time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, gigabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
    compiled, code = len(list(cache.glob("*-cache"))) - before, os.waitstatus_to_exitcode(status)
    return (
        f"{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU s, {gigabytes:.2f} GB, "
        f"{compiled} compiled" + (f", exit {code}" if code else "")
    )


def etex_profile(folder):
    text, case = (folder / "case.toml").read_text(), Path("build/cases/profile.toml")
    for name in ("samples.csv", "era40.nc"):
        text = text.replace(f'"{name}"', f"'{folder / name}'")
    case.write_text(text.replace('"constant"', '"profile"'))
    return case


def network_variants(folder):
    """With fifty sites, and with ten members that are copies of its fields."""
    text = (folder / "case.toml").read_text()
    places = np.random.default_rng(0).uniform((119, 31), (145, 49), (50, 2))
    rows = "".join(f"{number},{lon},{lat}\n" for number, (lon, lat) in enumerate(places))
    (folder / "sites.csv").write_text(f"name,lon,lat\n{rows}")
    members = ", ".join(f'{{ path = "srs.nc", name = "{number}" }}' for number in range(10))
    (folder / "sites.toml").write_text(f'sites = "sites.csv"\n{text}')
    (folder / "members.toml").write_text(text.replace('"srs.nc"', f"[{members}]"))
    return {"50 sites": folder / "sites.toml", "10 members": folder / "members.toml"}


def pairs():
    yield "demo", [["demo"]] * 2
    if "JAXRECON_TEST_DATA" not in os.environ:
        return
    for kind in ("prompt", "network"):
        cases = [reference_case(kind, seed, "build/cases") for seed in (1, 5)]
        yield kind, [["locate", case / "case.toml"] for case in cases]
    variants = [network_variants(case) for case in cases]
    for name in variants[0]:
        yield f"network, {name}", [["locate", own[name]] for own in variants]
    source, iaea = data_folder() / "source", data_folder() / "spectra/iaea1995"
    tables = sorted((source / "twin/cases").glob("[0-9]*.csv"))[:2]
    yield "HYSPLIT", [["locate", source / "twin/case.toml", "--samples", one] for one in tables]
    yield "ETEX", [["locate", source / "etex/case.toml"]] * 2
    yield "ETEX, profile", [["locate", etex_profile(source / "etex")]] * 2
    spectra = [["spectrum", iaea / f"{name}.csv"] for name in ("ADD1N3", "STRAIGHT")]
    yield "400-630 keV", [[*whole, "--range", "400", "630"] for whole in spectra]
    yield "8,192 channels", spectra


if __name__ == "__main__":
    print("| Input | First | Second |\n| --- | --- | --- |")
    for name, commands in pairs():
        with tempfile.TemporaryDirectory() as work:
            out, cache = ["--out", Path(work, "out")], Path(work, "cache")
            first, second = (measure([*arguments, *out], cache) for arguments in commands)
        print(f"| {name} | {first} | {second} |", flush=True)
