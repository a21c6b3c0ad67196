"""What is measured, at which sizes, and which measurements share a process."""

from collections.abc import Collection
from typing import Any, NamedTuple

from jaxrecon.bench import Part


class Row(NamedTuple):
    """
    Attributes
    ----------
    name
        The same on every device.
    measure, arguments
        A function in this package, as "module.function", and its keywords.
    process
        Rows that name the same one share it, smallest first. Others get one to themselves.
    baseline
        The name of the row that is a tenth of the size.
    """

    part: Part
    name: str
    measure: str
    arguments: dict[str, Any]
    process: str = ""
    baseline: str = ""
    quick: bool = False


def plan(only: Collection[Part] = (), quick: bool = False) -> list[Row]:
    """A quick run leaves out the parts that have no quick row, unless they are asked for."""
    rows = [*_likelihood(), *_dream(), *_gibbs(), *_evidence(), *_scaling(), _paper()]
    rows += [row for row in [*_questions(), *_batches()] if row.part in only]  # They take long.
    whole = set(only) - {row.part for row in rows if row.quick}
    return [
        row
        for row in rows
        if (row.part in only or not only) and (row.quick or row.part in whole or not quick)
    ]


def _likelihood() -> list[Row]:
    return [
        Row(
            Part.likelihood,
            f"{samples} samples, {cells} cells, {errors} errors",
            "likelihood.evaluations",
            {"num_samples": samples, "num_cells": cells, "model_error": model_error},
            process=f"likelihood {samples} {cells}",
            quick=(samples, cells) == (11, 6400),
        )
        for samples, cells in [(11, 640), (110, 640), (1100, 640), (11, 6400), (11, 64_000)]
        for errors, model_error in [("default", None), ("published", 0.5)]
    ]


def _dream() -> list[Row]:
    return [
        Row(
            Part.dream,
            f"{dim}-D, " + (f"{chains} chains" if chains else "batch"),
            "dream.steps",
            {"dim": dim, "num_chains": chains},
            quick=not chains,
        )
        for dim, chains in [(10, 16), (10, 256), (10, None), (100, 16)]
    ]


def _gibbs() -> list[Row]:
    """Compiling a sweep takes longer than measuring it, so the small rows share a process."""
    auto = [
        Row(
            Part.gibbs,
            f"auto, {channels} channels, " + (f"{chains} chains" if chains else "batch"),
            "gibbs.auto_sweeps",
            {"num_channels": channels, "num_chains": chains},
            process="gibbs" if chains else "",
            quick=not chains,
        )
        for channels, chains in [(250, 4), (250, 16), (2500, 4), (250, None)]
    ]
    name, arguments = "published, 250 channels, 4 chains", {"num_channels": 250, "num_chains": 4}
    return [*auto, Row(Part.gibbs, name, "gibbs.published_sweeps", arguments)]


def _evidence() -> list[Row]:
    return [
        Row(Part.evidence, "locate, 11 samples", "evidence.of_source", {}, quick=True),
        *(
            Row(Part.evidence, f"anneal, {name}", "evidence.of_target", {"name": name})
            for name in ("two_modes", "egg_box")
        ),
    ]


def _scaling() -> list[Row]:
    def locate(samples: int, cells: int, baseline: str = "") -> Row:
        name = f"locate, {samples} samples, {cells} cells"
        arguments = {"num_samples": samples, "num_cells": cells}
        return Row(Part.scaling, name, "calls.whole_locate", arguments, baseline=baseline)

    def fit(channels: int, baseline: str = "") -> Row:
        name, arguments = f"fit_spectrum, {channels} channels", {"num_channels": channels}
        return Row(Part.scaling, name, "calls.whole_fit", arguments, "fit", baseline)

    case, spectrum = locate(11, 6400), fit(800)
    larger = [locate(110, 6400, case.name), locate(11, 64_000, case.name)]
    return [case, *larger, spectrum, fit(8000, spectrum.name)]


def _paper() -> Row:
    arguments = {"num_samples": 11, "num_cells": 251 * 161, "step": "15min"}
    return Row(Part.paper, "locate, 0.1 degrees, 15 min", "calls.whole_locate", arguments)


def _questions() -> list[Row]:
    names = (
        *("one source", "50 sites", "10 members", "3 nuclides", "an event", "1 to 3 sources"),
        *("profile, known site", "profile, 3 segments", "classical methods"),
    )
    return [Row(Part.questions, name, "calls.question", {"name": name}) for name in names]


def _batches() -> list[Row]:
    return [
        Row(
            Part.batches,
            kind + ", saved with reports" * saved,
            f"batches.of_{kind}",
            {"count": count // (5 if saved else 1), "saved": saved},
        )
        for saved in (False, True)
        for kind, count in [("cases", 1000), ("spectra", 200)]
    ]
