"""A spectrum's usable channels and their energies."""

import json
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.ndimage import median_filter

from jaxrecon.analysis.spectra.live_range import live_range, without_gaps
from jaxrecon.io.errors import InputError, listing, require
from jaxrecon.io.spectrum_checks import MIN_CHANNELS, checked_spectrum

UNCALIBRATED = "The spectrum has no energy calibration, so it is analysed in channels."
_EVENT_CHANNELS = 2**14


@dataclass(frozen=True)
class Measured:
    """Channels count from the first usable one. Uncalibrated, `energies` are channel numbers."""

    counts: np.ndarray
    energies: np.ndarray
    first_channel: int
    unit: str
    trimmed: tuple[bool, bool]  # Whether each end is a threshold.
    events: np.ndarray | None
    attrs: dict
    warnings: list[str]

    @staticmethod
    def of(spectrum: xr.DataArray) -> "Measured":
        spectrum = checked_spectrum(spectrum)
        attrs = dict(spectrum.attrs)
        warnings, events = json.loads(attrs.pop("warnings")), None
        if "event" in spectrum.dims:
            events, spectrum = spectrum.values, _histogram(spectrum.values, warnings)
        unit = "keV" if "energy" in spectrum.coords else "channel"
        if unit == "channel":
            warnings.append(UNCALIBRATED)
        energies = spectrum["energy" if unit == "keV" else "channel"].values.astype(float)
        widths = median_filter(np.diff(energies), 9, mode="nearest")
        jumps = np.flatnonzero(abs(np.diff(np.log(widths))) > 0.4)
        if jumps.size:
            raise InputError(
                f"{attrs.get('file', 'The spectrum')}: the channels' width jumps at "
                f"{energies[jumps[0] + 1]:g} keV. Analyse each side as a spectrum of its own, or "
                "give the energies with more digits."
            )
        start, stop, overflow = live_range(spectrum.values)
        if overflow is not None:
            warnings.append(
                f"Channel {int(spectrum['channel'][overflow])} holds a spike of "
                f"{spectrum.values[overflow]:,.0f} counts. It is left out, as an overflow channel."
            )
        require(
            stop - start >= MIN_CHANNELS,
            f"{attrs.get('file', 'The spectrum')}: only {stop - start} channels are in use. "
            f"Give a spectrum of at least {MIN_CHANNELS}.",
        )
        counts, dead = without_gaps(spectrum.values[start:stop])
        if dead.size:
            warnings.append(
                f"Channels {listing(spectrum['channel'].values[start + dead])} are empty among "
                "full ones. They are taken as dead, and filled in from their neighbours."
            )
        return Measured(
            counts,
            energies[start:stop],
            int(spectrum["channel"][start]),
            unit,
            (start > 0, stop < spectrum.size),
            events,
            attrs,
            warnings,
        )

    @property
    def units(self) -> str:
        return "channels" if self.unit == "channel" else self.unit

    @property
    def zero(self) -> float:
        """The channel of zero energy, or the file's first if the calibration puts it too high."""
        zero = -self.energies[0] / (self.energies[1] - self.energies[0])
        return zero if zero <= 0 else -self.first_channel

    def energy(self, channel: np.ndarray) -> np.ndarray:
        return np.interp(channel, *self._scale)

    def channel(self, energy: np.ndarray) -> np.ndarray:
        channels, energies = self._scale
        return np.interp(energy, energies, channels)

    def channel_range(self, energy_range: tuple[float, float] | None) -> tuple[int, int]:
        """The first channel whose centre is in the range, and the one past the last."""
        if energy_range is None:
            return 0, len(self.counts)
        require(np.shape(energy_range) == (2,), f"The range is {energy_range}. Give its two ends.")
        low, high = energy_range
        name, unit = self.attrs.get("file", "The spectrum"), self.units
        require(low < high, f"The range is {low:g} to {high:g}. Give a low end, then a higher one.")
        first, stop = (
            np.searchsorted(self.energies, low),
            np.searchsorted(self.energies, high, "right"),
        )
        require(
            bool(stop - first >= 2 and self.counts[first:stop].any()),
            f"{name}: the range {low:g} to {high:g} {unit} is empty. Choose a range with counts, "
            f"within {self.energies[0]:.6g} to {self.energies[-1]:.6g} {unit}.",
        )
        return int(first), int(stop)

    @property
    def _scale(self) -> tuple[np.ndarray, np.ndarray]:
        energies = np.pad(self.energies, 1, "reflect", reflect_type="odd")
        return np.arange(-1, len(self.energies) + 1), energies


def _histogram(events: np.ndarray, warnings: list[str]) -> xr.DataArray:
    """Channels far finer than a line. Rounded energies keep their own grid, or it would beat."""
    low, high = np.quantile(events, [0.001, 0.999], method="nearest")
    near = (events >= low - 100 * (high - low)) & (events <= high + 100 * (high - low))
    if not near.all():
        far = listing(f"{energy:g}" for energy in events[~near])
        warnings.append(f"The events at {far} keV lie far from all others, and are left out.")
    values = np.unique(events[near])
    require(
        len(values) >= MIN_CHANNELS, f"The events have under {MIN_CHANNELS} different energies."
    )
    gaps, extent = np.diff(values), values[-1] - values[0]
    steps = gaps / np.median(gaps[gaps < 1.5 * gaps.min()])
    if steps.sum() < 2**20 and abs(steps - steps.round()).max() < 0.2:
        indices = np.append(0, np.cumsum(steps.round()))
        centres = np.interp(np.arange(indices[-1] + 1), indices, values)
    else:
        size = int(_EVENT_CHANNELS * np.clip(extent / (10 * (high - low) or extent), 1, 8))
        centres = values[0] + (np.arange(size) + 0.5) * extent / size
    channel = np.searchsorted((centres[1:] + centres[:-1]) / 2, events[near])
    counts = np.bincount(channel, minlength=len(centres))
    return checked_spectrum(xr.DataArray(counts, coords={"energy": centres}))
