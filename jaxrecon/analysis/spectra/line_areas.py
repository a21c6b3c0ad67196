"""The net areas of a nuclide's lines in one spectrum, sampling only the windows around them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxrecon.activity import interference
from jaxrecon.activity.efficiency import Efficiency
from jaxrecon.activity.estimate import NetAreas
from jaxrecon.activity.identification import identify
from jaxrecon.activity.interference import Intruders
from jaxrecon.activity.table import Lines, Nuclide
from jaxrecon.analysis.methods import silent
from jaxrecon.analysis.settings import require
from jaxrecon.analysis.spectra.auto import run_auto
from jaxrecon.analysis.spectra.fit import uses_gaussian_areas
from jaxrecon.analysis.spectra.measured import Measured
from jaxrecon.analysis.spectra.net_area import net_area
from jaxrecon.analysis.spectra.quick_peaks import tails_at
from jaxrecon.analysis.spectra.segment import Segment, gaussian_share
from jaxrecon.analysis.spectra.settings import Gibbs
from jaxrecon.analysis.spectra.survey import survey
from jaxrecon.io.countings import Counting

_SIDE = 3.0  # Sigmas on either side of a line, in which the sampler must have converged.
_SAMPLER = Gibbs(min_ess=50)


class Chosen(NamedTuple):
    lines: Lines
    intruders: list[Intruders]  # For each line.

    @property
    def intruding(self) -> list[str]:
        return sorted({name for one in self.intruders for name in one.nuclide})


class Gauge:
    """A spectrum on its best energy scale, which keeps the windows that it has sampled."""

    def __init__(
        self, counting: Counting, wanted: Sequence[Nuclide], areas: str | None, seed: int
    ) -> None:
        spectrum, self.counting, self.seed = counting.spectrum, counting, seed
        measured, given = Measured.of(spectrum), spectrum.attrs.get("scale") == "given"
        # A nuclide that is only asked about is no anchor for a scale, unless nothing else is.
        named = [] if measured.unit == "keV" else [nuclide.name for nuclide in wanted]
        first = survey(measured, stated_fwhm=counting.fwhm, named=named, recalibrate=not given)
        self.measured, self.layout = first.measured, first.layout
        require(
            self.measured.unit == "keV",
            f"{counting.path}: it has no energy scale, and its peaks settle none. Give one, "
            "with --calibration.",
        )
        self.gaussian = uses_gaussian_areas(spectrum, areas)
        self.peaks, self.warnings = first.peaks, list(self.measured.warnings)
        self.found = (
            first.calibration.identified
            if first.calibration
            else identify(self.peaks, (), 0.25 * self.peaks.fwhm)
        ).found
        if self.gaussian and self.peaks.energy.size:
            ends = self._position(self.peaks.energy[[0, -1]])
            shares = [gaussian_share(tails_at(self.layout, position)) for position in ends]
            shares = np.interp(self.peaks.energy, self.peaks.energy[[0, -1]], shares)
            self.peaks = self.peaks._replace(area=self.peaks.area * shares)
        if not self.layout.resolution.num_lines and counting.fwhm is None:
            self.warnings.append("No line shows its resolution, so the limits are rough.")
        self.converged, self._segments = True, []

    def choose(self, nuclide: Nuclide, curve: Efficiency, lines: Lines | None = None) -> Chosen:
        """The best of its lines, unless they are given."""
        fixed = lines is not None
        lines = interference.resolved_lines(nuclide, self.peaks) if lines is None else lines
        margin, (low, high) = 2 * self.peaks.fwhm_at(lines.energy), self.peaks.grid[[0, -1]]
        inside = (lines.energy - margin > low) & (lines.energy + margin < high)
        usable = inside & curve.covers(lines.energy)
        missing = lines.energy[np.where(inside, 0, lines.intensity).argmax()]
        require(
            bool(
                inside.all()
                if fixed
                else lines.intensity[usable].max(initial=0) > 0.02 * lines.intensity.max()
            ),
            f"{self.counting.path}: the line of {nuclide.name} at {missing:.1f} keV is outside the "
            f"spectrum, which covers {low:.0f} to {high:.0f} keV. Leave the nuclide or the "
            "file out.",
        )
        lines = lines.where(usable)
        intruders = interference.intruders_on(lines, nuclide, self.found, curve, self.peaks)
        best = (
            np.arange(usable.sum())
            if fixed
            else interference.best_lines(lines, curve, self.peaks, intruders)
        )
        return Chosen(lines.where(best), [intruders[index] for index in best])

    def measure(self, chosen: Chosen) -> NetAreas:
        positions = self._position(chosen.lines.energy)
        self._sample([position for position in positions if not self._segment_at(position)])
        rows = []
        for position, others in zip(positions, chosen.intruders, strict=True):
            segment = self._segment_at(position)
            assert segment is not None
            intruders = self._position(others.energy), others.area, others.area_sd
            rows.append(net_area(segment, position, intruders, gaussian=self.gaussian))
        return NetAreas(*np.transpose(rows))

    def _position(self, energy: np.ndarray) -> np.ndarray:
        return self.layout.position(self.measured.channel(energy))

    def _segment_at(self, position: float) -> Segment | None:
        return next((one for one in self._segments if one.low < position < one.high), None)

    def _sample(self, positions: list[float]) -> None:
        """Neighbouring lines share a window."""
        spans = []
        for position in positions:
            joined = self.layout.windows(spans[-1].low, position + _SIDE) if spans else []
            if len(joined) == 1:
                spans[-1:] = joined
            else:
                spans += self.layout.windows(position - _SIDE, position + _SIDE)
        if spans:
            done = run_auto(self.layout, spans, _SAMPLER, self.seed, silent, brief=True)
            self._segments += [one.segment for one in done]
            if not all(one.converged for one in done):
                self.converged = False
                self.warnings.append("The sampler did not converge around every line.")
