"""Where, when and how much was released."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace

import jax.numpy as jnp
import numpy as np
import xarray as xr

from jaxrecon.analysis.methods import check_method, silent
from jaxrecon.analysis.programs import retrace_if_changed
from jaxrecon.analysis.results import as_json, equal_weight_rows, result_groups
from jaxrecon.analysis.seeds import check_seed
from jaxrecon.analysis.sources.case import Case
from jaxrecon.analysis.sources.classical import classical_methods
from jaxrecon.analysis.sources.counts import compare_counts
from jaxrecon.analysis.sources.history import pressed_ends, release_history
from jaxrecon.analysis.sources.hypotheses import Posterior, Verdict, averaged, table_of, unconverged
from jaxrecon.analysis.sources.maps import location_map
from jaxrecon.analysis.sources.posterior_checks import pressed_bounds
from jaxrecon.analysis.sources.problem import Problem, prepare
from jaxrecon.analysis.sources.quantities import each_source, named_quantities
from jaxrecon.analysis.sources.sample_checks import check_samples
from jaxrecon.analysis.sources.sites import checked_sites, compare_sites
from jaxrecon.analysis.sources.solver import Solver
from jaxrecon.source.profiles import ProfileRelease, SegmentedRelease


def locate(
    case: Case, *, method: str = "auto", seed: int = 0, progress: Callable[[str], object] = silent
) -> xr.DataTree:
    """The posterior of a case's source, and its evidence.

    Parameters
    ----------
    method
        "auto", or "published" for the paper's annealing from the prior.
    progress
        Called with a few words at each step, perhaps from another thread.

    Returns
    -------
    The groups `posterior` (equal-weight draws), `particles` (weighted), `summary`, `observed_data`,
    `predicted`, `checks` and, if the site is unknown, `maps`. Where the case asks for them, there
    are also `sites`, `members`, `counts`, `profile` and `classical`. See the attributes `converged`
    and `warnings`.
    """
    check_method(method)
    check_seed(seed)
    progress("Reading the fields")
    problem = prepare(case)
    if method == "published":
        members = {name: replace(one, centred=False) for name, one in problem.members.items()}
        problem = replace(problem, members=members)
    sites = checked_sites(case, problem)
    threads = not case.terms and case.release is None
    if not threads:
        retrace_if_changed(lambda model: model(jnp.zeros(model.dim)), problem.model)
    solver = Solver(problem.domain, case.sampler, method, seed, progress, threads)

    posterior, groups = _solve(solver, problem, case.source.counts)
    run, warnings = posterior.run, list(problem.warnings)
    if sites is not None:
        groups["sites"], of_sites = compare_sites(solver, problem, sites, run)
        warnings += of_sites
    for dim in ("count", "site"):
        if f"{dim}s" in groups and (failures := unconverged(groups[f"{dim}s"], dim)):
            run.converged = False
            run.warnings += failures
    if case.classical is not None:
        progress("Applying the classical methods")
        groups["classical"] = classical_methods(problem, posterior, case.classical)
        if not groups["classical"].attrs["cost_converged"]:
            warnings.append("The least cost was not reached. Raise classical.regularisation.")

    progress("Summing up")
    rng = np.random.default_rng(seed)
    rows = equal_weight_rows(run, rng)
    checks, doubts = check_samples(problem, posterior, rng)
    warnings += pressed_bounds(problem, run)
    draws, release = {}, problem.model.release
    if isinstance(release, ProfileRelease | SegmentedRelease):
        groups["profile"], draws["rate"] = release_history(release, run, rows, problem.domain)
        warnings += pressed_ends(draws["rate"]) if isinstance(release, ProfileRelease) else []
    if "members" in groups:
        draws["member"] = ("chain", "draw"), posterior.member_of[rows]
    if not problem.domain.is_one_site:
        lon, lat = each_source(run, "lon"), each_source(run, "lat")
        weight = np.repeat(run.weight / lon.shape[1], lon.shape[1])
        groups["maps"] = location_map(lon.ravel(), lat.ravel(), weight, problem.domain)
    run.warnings += warnings + doubts

    attrs = _attributes(case, problem, sites) | {"method": method, "seed": seed}
    groups = result_groups(run, rows, attrs) | groups | checks
    groups["posterior"] = groups["posterior"].assign(draws)
    groups["observed_data"] = problem.samples.drop_vars("place")
    return xr.DataTree.from_dict(groups)


def _solve(
    solver: Solver, problem: Problem, counts: range
) -> tuple[Posterior, dict[str, xr.Dataset]]:
    """The posterior to report, and the tables of counts and members."""
    models, tables = list(problem.members.values()), {}
    if max(counts) > 1:
        posterior, tables["counts"] = compare_counts(solver, models, counts)
    else:
        runs = solver.each(
            "Member", lambda own, row: own.solve(models[row], (0, row) if row else ()), len(models)
        )
        posterior = Posterior(named_quantities(averaged(runs), models[0]), models, runs)
    if "" not in problem.members:
        verdicts = [Verdict.of(named_quantities(run, models[0])) for run in posterior.members]
        tables["members"] = table_of("member", dict(zip(problem.members, verdicts, strict=True)))
    return posterior, tables


def _attributes(case: Case, problem: Problem, sites: xr.Dataset | None) -> dict[str, object]:
    sections = ("source", "likelihood", "sampler", "event", "classical")
    settings: dict[str, dict] = {
        name: asdict(own) for name in sections if (own := getattr(case, name))
    }
    settings |= {
        "fields": problem.assumptions,
        "priors": {name: type(prior).__name__ for name, prior in case.priors.items()},
        "terms": {number: type(term).__name__ for number, term in enumerate(case.terms, 1)},
    }
    if "spectra" in problem.samples.attrs:
        settings["spectra"] = json.loads(problem.samples.attrs["spectra"])
    if case.release is not None:
        settings["source"]["release"] = type(case.release).__name__
    tables = {"samples": problem.samples.attrs, "sites": {} if sites is None else sites.attrs}
    hashes = {name: attrs["sha256"] for name, attrs in tables.items() if "sha256" in attrs}
    return {
        "kind": "source",
        "note": case.note,
        "time_origin": f"{problem.domain.start.astype('M8[s]')}Z",
        "amount_unit": problem.unit.amount,
        "concentration_unit": problem.unit.name,
        "prior_bounds": as_json(problem.bounds),
        "settings": as_json(settings),
        "input_hashes": as_json({**case.inputs, **hashes}),
    }
