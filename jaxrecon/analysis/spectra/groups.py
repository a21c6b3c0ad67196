"""The groups of a spectrum's result, in energies and channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from jaxrecon.analysis.results import QUANTILES
from jaxrecon.analysis.spectra.layout import Layout
from jaxrecon.analysis.spectra.measured import Measured
from jaxrecon.analysis.spectra.named_lines import area_at
from jaxrecon.analysis.spectra.peak_table import Peak
from jaxrecon.analysis.spectra.segment import Segment, flat
from jaxrecon.sampling import weights
from jaxrecon.spectrum.response import FWHM_PER_SIGMA

_BAND_DRAWS, _CURVE_DRAWS = 400, 50


@dataclass(frozen=True)
class Groups:
    """The segments must join without gap or overlap."""

    measured: Measured
    layout: Layout
    segments: list[Segment]
    gaussian: bool = False  # Whether the tables' areas are those of a fitted Gaussian.

    def energy(self, position: np.ndarray) -> np.ndarray:
        return np.interp(position, self.layout.edges, self._edge_energies)

    def fwhm(self, position: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return FWHM_PER_SIGMA * sigma * np.interp(position, *self._slopes)

    @cached_property
    def _edge_energies(self) -> np.ndarray:
        return self.measured.energy(self.layout.channel(self.layout.edges))

    @cached_property
    def _slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each channel's centre, and the energy in a unit of position there."""
        edges = self.layout.edges
        return (edges[1:] + edges[:-1]) / 2, np.diff(self._edge_energies) / np.diff(edges)

    def _segment_at(self, position: float) -> Segment:
        return min(self.segments, key=lambda one: max(one.low - position, position - one.high))

    def _area(self, peak: Peak) -> np.ndarray:
        return peak.area * (self._segment_at(peak.centre).gaussian_shares if self.gaussian else 1)

    def posterior(self, peaks: Sequence[Peak]) -> xr.Dataset:
        """An unused atom has no area."""
        columns = []
        for segment in self.segments:
            keep = (segment.position >= segment.low) & (segment.position < segment.high)
            keep &= segment.area > 0
            position = segment.position[keep]
            values = [
                self.energy(position),
                segment.area[keep],
                self.fwhm(position, segment.sigma[keep]),
            ]
            column = np.zeros((3, *keep.shape[:2], max(keep.sum(-1).max(), 1)), np.float32)
            column[0] = self.energy(np.array(segment.low))
            chain, draw, _ = np.nonzero(keep)
            column[:, chain, draw, np.cumsum(keep, -1)[keep] - 1] = values
            columns.append(column)
        energy, area, fwhm = np.concatenate(columns, -1)
        areas = np.array([self._area(peak) for peak in peaks], np.float32).reshape(
            -1, *area.shape[:2]
        )
        dims = ("chain", "draw", "atom")
        return xr.Dataset(
            {
                "atom_energy": (dims, energy),
                "atom_area": (dims, area),
                "atom_fwhm": (dims, fwhm),
                "peak_area": (("chain", "draw", "peak"), np.moveaxis(areas, 0, -1)),
            },
            {"chain": np.arange(area.shape[0]), "draw": np.arange(area.shape[1])},
        )

    def peaks(self, peaks: Sequence[Peak]) -> xr.Dataset:
        """Each figure is given that the peak is there."""
        rows = []
        for peak in peaks:
            position, area = peak.position[peak.present], self._area(peak)[peak.present]
            fwhm = self.fwhm(position, peak.sigma[peak.present])
            draws = np.array([self.energy(position), area, fwhm])
            low, high = np.quantile(draws, QUANTILES[::2], axis=1)
            figures = np.transpose([draws.mean(1), draws.std(1), low, high]).ravel()
            blend = (peak.num_lines[peak.present] > 1).mean()
            rows.append([*figures, peak.probability, blend, *peak.mixing])
        names = [
            name + suffix
            for name in ("energy", "area", "fwhm")
            for suffix in ("", "_sd", "_low", "_high")
        ] + ["probability", "blend_probability", "r_hat", "ess"]
        columns = np.reshape(rows, (-1, len(names))).T
        table = xr.Dataset(
            {name: ("peak", column) for name, column in zip(names, columns, strict=True)}
        )
        widths = np.array([peak.width for peak in peaks])
        notes = np.select(
            [table["blend_probability"].values > 0.5, widths > 1.3, widths < 0.75],
            ["unresolved", "broad", "narrow"],
            "",
        )
        return table.assign(note=("peak", notes.astype(object)))

    def lines(self, energies: Sequence[float], rng: np.random.Generator) -> xr.Dataset:
        rows = []
        for position in self.layout.position(self.measured.channel(np.array(energies))):
            segment = self._segment_at(position)
            area, weight, probability = area_at(segment, position, rng)
            area = area * (segment.gaussian_shares.mean() if self.gaussian else 1)
            limits = weights.quantiles(area, weight, np.array([*QUANTILES[::2], 0.95]))
            rows.append([*weights.mean_and_sd(area, weight), *limits, probability])
        names = ("area", "area_sd", "area_low", "area_high", "upper_limit", "probability")
        columns = zip(("energy", *names), [energies, *np.transpose(rows)], strict=True)
        return xr.Dataset({name: ("line", np.array(column, float)) for name, column in columns})

    def curves(self, first: int, stop: int) -> xr.Dataset:
        """Counts in each channel."""
        centres = self.layout.position(np.arange(first, stop))
        seams = first + np.searchsorted(centres, [segment.low for segment in self.segments[1:]])
        parts = [
            self._curves(segment, self.layout.edges[start : end + 1])
            for segment, start, end in zip(
                self.segments, [first, *seams], [*seams, stop], strict=True
            )
        ]
        joined = {name: np.concatenate([part[name] for part in parts], -1) for name in parts[0]}
        return xr.Dataset(
            {
                name: (("level", "channel")[-values.ndim :], values)
                for name, values in joined.items()
            },
            {"level": list(QUANTILES), **self._coordinates(first, stop)},
        )

    def observed(self, first: int, stop: int) -> xr.Dataset:
        counts = {"counts": ("channel", self.measured.counts[first:stop])}
        return xr.Dataset(counts, self._coordinates(first, stop))

    def _coordinates(self, first: int, stop: int) -> dict:
        return {
            "channel": self.measured.first_channel + np.arange(first, stop),
            "energy": ("channel", self.measured.energies[first:stop]),
        }

    def _curves(self, segment: Segment, edges: np.ndarray) -> dict[str, np.ndarray]:
        stretch, draws = segment.stretch, segment.spread_draws(_BAND_DRAWS)
        centres, size = (edges[1:] + edges[:-1]) / 2, len(edges) - 1

        def band(values: np.ndarray) -> np.ndarray:
            return np.quantile(values, QUANTILES, axis=0)

        rates = band(segment.background(draws)) / stretch.channels
        cells = np.cumsum(np.pad(band(flat(segment.cells)[draws]), ((0, 0), (1, 0))), axis=1)
        cell_edges = np.linspace(stretch.edges[0], stretch.edges[-1], cells.shape[1])
        area, position = flat(segment.area)[draws], flat(segment.position)[draws]
        inside = (area > 0) & (position >= edges[0]) & (position < edges[-1])
        target = (
            np.nonzero(inside)[0] * size + np.searchsorted(edges, position[inside], "right") - 1
        )
        atoms = np.bincount(target, area[inside], len(draws) * size).reshape(len(draws), size)
        peaks = segment.peak_counts(edges, segment.spread_draws(_CURVE_DRAWS), segment.area > 0)
        return {
            "background": np.array([np.interp(centres, stretch.centres, rate) for rate in rates]),
            "peaks": peaks.mean(0),
            "deconvolved_background": np.diff([np.interp(edges, cell_edges, row) for row in cells]),
            "deconvolved_peaks": band(atoms),
            "deconvolved_peaks_mean": atoms.mean(0),
            "fwhm": self.fwhm(centres, np.interp(centres, stretch.centres, segment.usual_sigma)),
            "weight": np.interp(centres, stretch.centres, segment.weight),
        }
