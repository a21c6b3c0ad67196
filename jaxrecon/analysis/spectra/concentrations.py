"""From spectra to the sample table: each nuclide's concentration, or its limits."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from jaxrecon.activity import table
from jaxrecon.activity.efficiency import Efficiency
from jaxrecon.activity.table import Nuclide
from jaxrecon.analysis.methods import silent
from jaxrecon.analysis.seeds import check_seed
from jaxrecon.analysis.spectra.assay import Assay, timing_of
from jaxrecon.analysis.spectra.line_areas import Gauge
from jaxrecon.analysis.spectra.nuclides import known_names
from jaxrecon.io.countings import Counting, final_readouts, read_counting, spectrum_paths
from jaxrecon.io.efficiencies import read_efficiency
from jaxrecon.io.errors import InputError, listing, require
from jaxrecon.io.output import sha256_of

_LEAST_LEFT = 1e-9  # Of a nuclide, as the counting starts.


@ThreadpoolController().wrap(limits=1, user_api="blas")
def concentrations(
    spectra: Path | str | Sequence[Path | str],
    nuclides: str | Sequence[str],
    *,
    efficiency: Path | str | None = None,
    blank: Path | str | None = None,
    false_alarm: float = 0.05,
    calibration: Sequence[float] | None = None,
    live_time: float | None = None,
    blank_live_time: float | None = None,
    areas: str | None = None,
    seed: int = 0,
    progress: Callable[[str], object] = silent,
) -> pd.DataFrame:
    """A row for each sample and nuclide, detected or not, in the form of the sample table.

    Stations' messages give concentrations in air, and other spectra the activity as they start.

    Parameters
    ----------
    spectra
        Files, or folders of them.
    efficiency
        A table of energy, efficiency and uncertainty, in place of any in the files.
    blank
        A spectrum whose peaks are subtracted, in proportion to the live times.
    false_alarm
        The chance that a sample without the nuclide counts as a detection.
    calibration, areas
        As for `read_spectrum` and `fit_spectrum`.
    live_time, blank_live_time
        In seconds, for samples and a blank whose files have none.

    Returns
    -------
    Its `attrs` hold `warnings`, `converged` and the SHA-256 of the `inputs`.
    """
    check_seed(seed)
    require(1e-6 <= false_alarm <= 0.3, f"false_alarm is {false_alarm}. Give 1e-6 to 0.3.")
    for name, time in (("live_time", live_time), ("blank_live_time", blank_live_time)):
        require(time is None or 0 < time < math.inf, f"{name} is {time}. Give seconds.")
    wanted = [table.nuclides()[name] for name in known_names(nuclides)]
    require(bool(wanted), "No nuclide is named. Name one, such as Cs-137.")
    others = [Path(path) for path in (efficiency, blank) if path is not None]
    paths = spectrum_paths(spectra, others)
    scale = None if calibration is None else list(calibration)
    # Everything that can be refused without sampling is, before any is done.
    read = [read_counting(path, calibration=scale, live_time=live_time) for path in paths]
    countings, warnings = final_readouts(read)
    given = None if efficiency is None else read_efficiency(Path(efficiency))
    curves = [_efficiency(counting, given, wanted) for counting in countings]
    background = blank and read_counting(
        Path(blank), calibration=scale, live_time=blank_live_time, blank=True
    )
    if background and len(stations := {one.station for one in countings}) > 1:
        raise InputError(
            f"{blank}: one blank cannot serve {listing(sorted(stations))}. Take each station alone."
        )
    reference = Gauge(background, wanted, areas, seed) if background else None

    rows, converged = [], True
    for number, (counting, curve) in enumerate(zip(countings, curves, strict=True), 1):
        progress(f"Spectrum {number} of {len(countings)}")
        gauge = Gauge(counting, wanted, areas, seed)
        sample = Assay(counting, gauge, curve, reference, false_alarm)
        rows += [sample.row(nuclide) for nuclide in wanted]
        warnings += [f"{counting.path}: {warning}" for warning in gauge.warnings + sample.warnings]
        converged &= gauge.converged
    if reference:
        warnings += [f"{blank}: {warning}" for warning in reference.warnings]
        converged &= reference.converged
    frame = pd.DataFrame(rows)
    inputs = sha256_of(paths + others)
    frame.attrs = {"warnings": warnings, "converged": converged, "inputs": inputs}
    return frame


def _efficiency(counting: Counting, given: np.ndarray | None, wanted: list[Nuclide]) -> Efficiency:
    points = counting.efficiency if given is None else given
    if points is None:
        lacks = (
            "the block #g_Efficiency is missing" if counting.volume else "it holds no efficiency"
        )
        raise InputError(f"{counting.path}: {lacks}. Give a table of it, with --efficiency.")
    curve = Efficiency(*points)
    for nuclide in wanted:
        lines = nuclide.lines.gammas
        require(
            lines.energy.size > 0, f"{nuclide.name} emits no gamma ray to measure. Leave it out."
        )
        usable = lines.intensity[curve.covers(lines.energy)]
        require(
            usable.max(initial=0) > 0.02 * lines.intensity.max(),
            f"{counting.path}: the line of {nuclide.name} at "
            f"{lines.energy[lines.intensity.argmax()]:.1f} keV is outside the efficiency table, "
            f"which covers {curve.energy[0]:g} to {curve.energy[-1]:g} keV. Extend the table.",
        )
        require(
            timing_of(counting).decays(nuclide.half_life) > _LEAST_LEFT * counting.live_time,
            f"{counting.path}: {nuclide.name} has decayed away before the counting. Leave it out, "
            "or check the times.",
        )
    return curve
