"""Which site: each candidate's evidence, beside that of somewhere else and of no source."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.analysis.devices import to_device
from jaxrecon.analysis.runs import Run
from jaxrecon.analysis.sources.case import Case
from jaxrecon.analysis.sources.hypotheses import (
    Verdict,
    averaged,
    ruled_out,
    table_of,
    unless_ruled_out,
)
from jaxrecon.analysis.sources.posterior_checks import pressed_bounds
from jaxrecon.analysis.sources.problem import Problem, with_sampled_shift
from jaxrecon.analysis.sources.quantities import named_quantities
from jaxrecon.analysis.sources.solver import Solver
from jaxrecon.io.axes import HOUR
from jaxrecon.io.errors import listing, refuse_rows, require
from jaxrecon.io.sites import ELSEWHERE, NO_SOURCE, sites_from_frame
from jaxrecon.source.model import SourceModel
from jaxrecon.source.priors import AtLeast, Fixed, is_free

_LEAST_OPEN_SHARE = 0.1  # Of the prior, for each of the two hypotheses that are not a site.
_LIKELY = 0.2  # The probability from which a site has warnings of its own.
_SITE_STREAMS, _NO_SOURCE_STREAMS = 1, 2


def checked_sites(case: Case, problem: Problem) -> xr.Dataset | None:
    """The case's sites in the prior's longitudes, followed by the two other hypotheses."""
    if case.sites is None:
        return None
    table = sites_from_frame(case.sites) if isinstance(case.sites, pd.DataFrame) else case.sites
    domain, others = problem.domain, [ELSEWHERE, NO_SOURCE]
    require(
        domain.has_area,
        f"{case.origin}: sites need gridded fields, and ranges in source.lon and source.lat. Give "
        "those, or remove sites.",
    )
    sites = table.drop_sel(site=others, errors="ignore")
    refuse_rows(
        table.attrs["origin"],
        sites["place"].values,
        ~domain.holds(sites["lon"].values, sites["lat"].values),
        f"the site is outside the fields or {domain.extent}. Correct or remove it, or widen "
        "source.lon and source.lat as far as the fields allow.",
    )
    table = table.drop_vars("place").reindex(site=[*sites["site"].values, *others])
    # As likely as a mean site. But however long a list is, it is not sure to hold the source.
    share = max(1 / table.sizes["site"], _LEAST_OPEN_SHARE)
    usual = float(sites["weight"].sum()) * share / (1 - 2 * share)
    lon = ("site", domain.wrapped(table["lon"].values))
    return table.assign(lon=lon, weight=table["weight"].fillna(usual))


def compare_sites(
    solver: Solver, problem: Problem, sites: xr.Dataset, anywhere: Run
) -> tuple[xr.Dataset, list[str]]:
    """`anywhere` is the run without sites. Also returns any warnings."""
    domain = problem.domain
    models = [with_sampled_shift(one, domain, problem.bounds) for one in problem.members.values()]
    names, lons, lats = (sites[name].values for name in ("site", "lon", "lat"))
    hours = np.nan_to_num((sites["time"].values - domain.start) / HOUR).clip(min=0)

    def weigh(solver: Solver, row: int) -> tuple[Verdict, list[str]]:
        runs = [ruled_out()]
        if not hours[row] or models[0].priors["start_h"].cdf(to_device(hours[row])) < 1:
            runs = [
                unless_ruled_out(
                    solver.briefly,
                    _at_site(model, lons[row], lats[row], hours[row]),
                    (_SITE_STREAMS, row, member),
                )
                for member, model in enumerate(models)
            ]
        run = named_quantities(averaged(runs), models[0])
        return Verdict.of(run), pressed_bounds(problem, run) if run.parameters else []

    verdicts, pressed = zip(*solver.each("Site", weigh, names.size - 2), strict=True)
    solver.progress("No source")
    silent = replace(problem.model, unit_factor=to_device(0))
    nothing = Verdict.of(unless_ruled_out(solver.briefly, silent, (_NO_SOURCE_STREAMS,)))
    verdicts = [*verdicts, Verdict.of(anywhere), nothing._replace(summary=None)]
    table = table_of("site", dict(zip(names, verdicts, strict=True)), sites["weight"].values)
    warnings = [
        f"At {name}: {warning}"
        for name, probability, own in zip(names, table["probability"].values, pressed, strict=False)
        for warning in own
        if probability > _LIKELY
    ]
    if (impossible := names[np.isinf(table["log_evidence"].values)]).size:
        warnings.append(
            f"Ruled out by their time, which is after the prior's latest start, or by the other "
            f"data: {listing(impossible)}."
        )
    return table.assign({name: sites[name].variable for name in ("lon", "lat", "time")}), warnings


def _at_site(model: SourceModel, lon: float, lat: float, earliest_h: float) -> SourceModel:
    start = model.priors["start_h"]
    priors = {
        "lon": Fixed(to_device(lon)),
        "lat": Fixed(to_device(lat)),
        "start_h": AtLeast(start, to_device(earliest_h)) if is_free(start) else start,
    }
    return replace(model, priors=model.priors | priors)
