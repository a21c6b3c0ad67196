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
from jaxrecon.analysis.spectra.auto import run_auto
from jaxrecon.analysis.spectra.fit import uses_gaussian_areas
from jaxrecon.analysis.spectra.measured import Measured
from jaxrecon.analysis.spectra.net_area import net_area
from jaxrecon.analysis.spectra.quick_peaks import tails_at
from jaxrecon.analysis.spectra.segment import Segment, gaussian_share
from jaxrecon.analysis.spectra.settings import Gibbs
from jaxrecon.analysis.spectra.survey import survey
from jaxrecon.io.countings import Counting
from jaxrecon.io.errors import require

_SIDE = 3.0  # Sigmas on either side of a line, in which the sampler must have converged.
_SAMPLER = Gibbs(min_ess=50)


class Chosen(NamedTuple):
    lines: Lines
    intruders: list[Intruders]  # For each line.
    artefacts: np.ndarray
    notes: list[str]


class Gauge:
    """A spectrum on its best energy scale, which keeps the windows that it has sampled."""

    def __init__(
        self, counting: Counting, wanted: Sequence[Nuclide], areas: str | None, seed: int
    ) -> None:
        spectrum, self.counting, self.seed = counting.spectrum, counting, seed
        measured, given = Measured.of(spectrum), spectrum.attrs.get("scale") == "given"
        # A nuclide that is only asked about is no anchor for a scale, unless nothing else is.
        names = [nuclide.name for nuclide in wanted]
        first = survey(
            measured,
            stated_fwhm=counting.fwhm,
            named=[] if measured.unit == "keV" else names,
            suspected=names,
            recalibrate=not given,
        )
        self.measured, self.layout = first.measured, first.layout
        require(
            self.measured.unit == "keV",
            f"{counting.path}: it has no energy scale, and its peaks settle none. Give one, "
            "with --calibration.",
        )
        self.gaussian = uses_gaussian_areas(spectrum, areas)
        self.peaks, self.warnings = first.peaks, list(self.measured.warnings)
        self.identified = (
            first.calibration.identified
            if first.calibration
            else identify(self.peaks, (), 0.25 * self.peaks.fwhm)
        )
        if first.calibration is None and not given and (self.identified.origin == "").any():
            self.warnings.append(
                "Its peaks match no known lines, so its energy scale may be wrong. If it is, give "
                "the right one, with --calibration."
            )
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
        lines, scene = lines.where(usable), (self.identified.found, curve, self.peaks)
        intruders = interference.intruders_on(lines, nuclide, *scene)
        artefacts = interference.artefacts_on(lines, self.identified, self.peaks)
        if not fixed:
            doubt = np.hypot(artefacts, [np.linalg.norm(one.area_sd) for one in intruders])
            best = interference.best_lines(lines, curve, self.peaks, doubt)
            lines, intruders = lines.where(best), [intruders[index] for index in best]
            artefacts = artefacts[best]
        notes = sorted({f"less {name}" for one in intruders for name in one.nuclide})
        notes += [
            f"may be {name}" for name in interference.inseparable_from(lines, nuclide, *scene)
        ]
        notes += [
            f"{energy:.1f} keV is on a sum or escape" for energy in lines.energy[artefacts > 0]
        ]
        return Chosen(lines, intruders, artefacts, notes)

    def supporting_parent(self, nuclide: Nuclide, curve: Efficiency) -> Nuclide | None:
        return interference.supporting_parent(nuclide, self.identified.found, curve, self.peaks)

    def measure(self, chosen: Chosen) -> NetAreas:
        positions = self._position(chosen.lines.energy)
        self._sample([position for position in positions if not self._segment_at(position)])
        rows = []
        for position, others in zip(positions, chosen.intruders, strict=True):
            segment = self._segment_at(position)
            assert segment is not None
            intruders = self._position(others.energy), others.area, others.area_sd
            rows.append(net_area(segment, position, intruders, gaussian=self.gaussian))
        return NetAreas(*np.array(rows, float).T).in_doubt(chosen.artefacts)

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
