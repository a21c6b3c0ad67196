"""The one form that a spectrum takes, whether it was read or built by hand."""

import numpy as np
import xarray as xr
from scipy.ndimage import median_filter

from jaxrecon.io.errors import InputError

MIN_CHANNELS = 16
MAX_CHANNELS = 2**20
MAX_EVENTS = 10**7
TO_KEV = {"ev": 1e-3, "kev": 1.0, "mev": 1e3}
GROSS_COUNTS = (
    "The Poisson fit needs whole counts as measured, not rates or net counts. Fit the gross "
    "spectrum, and fit the background spectrum too instead of subtracting it."
)


def checked_spectrum(spectrum: xr.DataArray, origin: str = "The spectrum") -> xr.DataArray:
    """Check a one-dimensional array, and return it in one of two forms.

    Binned: `counts(channel)`, whole numbers in float64. `channel` is consecutive integers, from
    0 unless given. `energy(channel)`, only if given, is the channels' centres in keV.

    Single events, if the dimension is `event`: `energy(event)` in keV.

    Energies whose `units` attribute is eV or MeV are converted.
    """
    if not isinstance(spectrum, xr.DataArray) or spectrum.ndim != 1:
        raise InputError(
            f"{origin}: not a one-dimensional xarray.DataArray. Select one spectrum, or build it "
            'as xarray.DataArray(counts, coords={"energy": centres}).'
        )
    attrs = {"warnings": "[]"} | {
        name: int(value) if isinstance(value, bool) else value
        for name, value in spectrum.attrs.items()
        if isinstance(value, str | float | int | np.number) and name != "units"
    }
    if spectrum.dims == ("event",):
        if not 0 < spectrum.size <= MAX_EVENTS:
            raise InputError(
                f"{origin}: {spectrum.size:,} events. Give from 1 to {MAX_EVENTS:,}, or bin them."
            )
        energy = _energies(spectrum, spectrum, origin)
        return xr.DataArray(energy, dims="event", name="energy", attrs=attrs | {"units": "keV"})

    if not MIN_CHANNELS <= spectrum.size <= MAX_CHANNELS:
        raise InputError(
            f"{origin}: {spectrum.size:,} channels. Give from {MIN_CHANNELS} to {MAX_CHANNELS:,}."
        )
    given = {name: axis for name, axis in spectrum.coords.items() if axis.ndim}
    if spectrum.dims[0] in given and not {"channel", "energy"} & set(given):
        raise InputError(
            f"{origin}: unknown coordinate {spectrum.dims[0]!r}. Rename it energy or channel."
        )
    coords: dict[str, object] = {"channel": np.arange(spectrum.size)}
    if "channel" in given:
        coords["channel"] = _channels(spectrum, origin)
    counts = _counts(spectrum, origin)
    if "energy" in given:
        coords["energy"] = ("channel", _centres(spectrum, origin), {"units": "keV"})
    return xr.DataArray(counts, coords, "channel", "counts", attrs)


def _counts(spectrum: xr.DataArray, origin: str) -> np.ndarray:
    counts = _finite(spectrum, spectrum, "count", origin)
    whole = np.round(counts)
    bad = (whole < 0) | (np.abs(counts - whole) > 1e-9 + 1e-12 * whole)
    _refuse(spectrum, bad, counts, origin, "the count is {}. " + GROSS_COUNTS)
    if not whole.any():
        raise InputError(f"{origin}: every count is zero. Check that the detector was counting.")
    return np.abs(whole)


def _channels(spectrum: xr.DataArray, origin: str) -> np.ndarray:
    channel = _finite(spectrum, spectrum["channel"], "channel", origin)
    first = np.clip(np.round(channel[0]), 0, MAX_CHANNELS)
    _refuse(
        spectrum,
        channel != first + np.arange(channel.size),
        channel,
        origin,
        "the channel is {}, but channels must count up in steps of 1, from 0 or later. Restore "
        "missing channels, remove repeated ones and sort them; after rebinning, renumber them.",
    )
    return channel.astype(np.int64)


def _centres(spectrum: xr.DataArray, origin: str) -> np.ndarray:
    energy = _energies(spectrum, spectrum["energy"], origin)
    steps = np.diff(energy)
    _refuse(
        spectrum,
        np.r_[False, steps <= 0],
        energy,
        origin,
        "the energy scale is not increasing at {} keV. Give a calibration that rises over all "
        "channels; in a table, sort the rows and remove repeated ones.",
    )
    _refuse(
        spectrum,
        np.r_[False, steps > 1.6 * median_filter(steps, 9, mode="mirror")],
        energy,
        origin,
        "the energy scale has a gap below {} keV. Restore the missing rows, including those "
        "with no counts, or write the energies with more digits.",
    )
    return energy


def _energies(spectrum: xr.DataArray, energy: xr.DataArray, origin: str) -> np.ndarray:
    units = str(energy.attrs.get("units", "keV"))
    if units.lower() not in TO_KEV:
        raise InputError(f"{origin}: the energies are in {units!r}. Use eV, keV or MeV.")
    return _finite(spectrum, energy, "energy", origin) * TO_KEV[units.lower()]


def _finite(spectrum: xr.DataArray, array: xr.DataArray, name: str, origin: str) -> np.ndarray:
    if array.dtype.kind not in "iuf":
        raise InputError(f"{origin}: each {name} is of type {array.dtype}. Give real numbers.")
    values = array.to_numpy().astype(np.float64)
    problem = f"the {name} is missing or not finite ({{}}). Give a number."
    _refuse(spectrum, ~np.isfinite(values), values, origin, problem)
    return values


def _refuse(
    spectrum: xr.DataArray, bad: np.ndarray, values: np.ndarray, origin: str, problem: str
) -> None:
    """Raise for the first bad entry, if any. `{}` in `problem` is its value."""
    if not bad.any():
        return
    first = int(bad.argmax())
    labels = [
        name for name in ("row", "channel") if name in spectrum.coords and spectrum[name].ndim
    ]
    place = f"{labels[0]} {spectrum[labels[0]].values[first]}" if labels else f"index {first}"
    others = f" (and {bad.sum() - 1:,} more)" if bad.sum() > 1 else ""
    raise InputError(f"{origin}, {place}{others}: {problem.format(f'{values[first]:.10g}')}")
