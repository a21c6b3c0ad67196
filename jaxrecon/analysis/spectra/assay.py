"""One sample's result for a nuclide, from its lines' net areas."""

import math

import numpy as np

from jaxrecon.activity import table
from jaxrecon.activity.decay import Timing
from jaxrecon.activity.efficiency import Efficiency
from jaxrecon.activity.estimate import Estimate, estimate
from jaxrecon.activity.table import Nuclide
from jaxrecon.analysis.spectra.line_areas import Chosen, Gauge
from jaxrecon.io.axes import SECOND
from jaxrecon.io.countings import Counting

_AGREEING = 2.0  # The most by which the lines' scatter may exceed their errors without a warning.


def timing_of(counting: Counting) -> Timing:
    collection = (counting.stop - counting.start) / SECOND if counting.volume else 0.0
    return Timing(counting.real_time, counting.live_time, float(collection), counting.cooling)


class Assay:
    def __init__(
        self,
        counting: Counting,
        gauge: Gauge,
        curve: Efficiency,
        blank: Gauge | None,
        false_alarm: float,
    ) -> None:
        self.counting, self.gauge, self.curve, self.blank = counting, gauge, curve, blank
        self.false_alarm, self.timing = false_alarm, timing_of(counting)
        # Results in air are in uBq/m3, as stations report them.
        self.amount = counting.volume * 1e-6 if counting.volume else 1.0
        self.warnings: list[str] = []

    def row(self, nuclide: Nuclide) -> dict[str, object]:
        parent = self.gauge.supporting_parent(nuclide, self.curve)
        chosen, result = self._measure(nuclide.kept_up_by(parent) if parent else nuclide)
        counting, energies = self.counting, chosen.lines.energy
        notes = chosen.notes + ([f"in equilibrium with {parent.name}"] if parent else [])
        notes += [
            f"{energy:.1f} keV is too high, and left out" for energy in energies[~result.used]
        ]
        if result.disagreement > _AGREEING:
            self.warnings.append(
                f"The lines of {nuclide.name} disagree, so its counting error is widened "
                f"{result.disagreement:.1f} times. Check the efficiency, and for summing."
            )
        return {
            "id": counting.id,
            "station": counting.station,
            "start": counting.start,
            "stop": counting.stop,
            "nuclide": nuclide.name,
            "detected": result.detected,
            "value": result.value if result.detected else np.nan,
            "uncertainty": result.sd if result.detected else np.nan,
            "threshold": result.threshold,
            "detection_limit": result.detection_limit,
            "unit": "uBq/m3" if counting.volume else "Bq",
            "net": result.value,
            "net_sd": result.sd,
            "lines": " ".join(f"{energy:.1f}" for energy in energies[result.used]),
            "note": "; ".join(notes),
            "file": counting.path.name,
        }

    def _fed(self, nuclide: Nuclide) -> bool:
        """Only a collection has a time before the count to which a daughter is traced back."""
        return (
            bool(nuclide.feeder and self.counting.volume)
            and self._measure(table.nuclides()[nuclide.feeder])[1].detected
        )

    def _measure(self, nuclide: Nuclide) -> tuple[Chosen, Estimate]:
        chosen = self.gauge.choose(nuclide, self.curve)
        lines, areas = chosen.lines, self.gauge.measure(chosen)
        if self.blank is not None:
            in_blank = self.blank.measure(self.blank.choose(nuclide, self.curve, lines))
            areas = areas.less(in_blank, self.counting.live_time / self.blank.counting.live_time)
        per_decay = self.amount * lines.intensity * self.curve.at(lines.energy)
        if self._fed(nuclide):
            feeder = table.nuclides()[nuclide.feeder]
            parent = self._measure(feeder)[1]
            grown = per_decay * self.timing.daughter_decays(feeder.half_life, nuclide.half_life)
            areas = areas.less_known(parent.value * grown, parent.sd * grown)
            chosen.notes.append(f"with ingrowth from {nuclide.feeder} taken off")
        decays = self.timing.decays(nuclide.half_life)
        decay_error = self.timing.decays(nuclide.half_life + nuclide.half_life_sd) / decays - 1
        other_errors = math.hypot(decay_error, self.counting.volume_error)
        shared = np.hypot(self.curve.relative_sd(lines.energy), other_errors)
        own = lines.intensity_sd / lines.intensity
        return chosen, estimate(areas, per_decay * decays, own, shared, self.false_alarm)
