"""What `jaxrecon inspect` says of each kind of file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import jaxrecon
from jaxrecon.io import efficiencies, samples, sites
from jaxrecon.io.errors import InputError, Unstated
from jaxrecon.io.fields import Fields
from jaxrecon.io.formats import holds_fields
from jaxrecon.io.netcdf import SUFFIXES, is_netcdf, open_netcdf
from jaxrecon.io.table_files import columns_in
from jaxrecon.io.threads import in_order
from jaxrecon.io.winds import read_winds
from jaxrecon.report import inputs
from jaxrecon.report.text import warning_lines


def describe(path: Path, keys: dict[str, Any]) -> str:
    """`keys` are those of `read_fields`."""
    if path.suffix.lower() == ".toml":
        return _case(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Correct the path.")
    path = path / "result.nc" if not keys and (path / "result.nc").is_file() else path
    if keys or holds_fields(path):
        return _with_stand_ins(lambda **more: _fields(jaxrecon.read_fields(path, **keys | more)))
    if path.suffix.lower() in SUFFIXES or is_netcdf(path):
        return _result_or_winds(path)
    columns = columns_in(path, samples.SPELLINGS)
    is_samples = bool(columns & {"id", "station"})  # A spectrum's preamble may have the others.
    if is_samples and columns & {"value", "detected"}:
        return _with_stand_ins(
            lambda **more: inputs.samples_in_words(samples.read_samples(path, **more))
        )
    if is_samples and "stop" in columns:
        return inputs.samples_in_words(samples.collections_from(path))
    if "name" in (columns := columns_in(path, sites.SPELLINGS)) and columns & {"lon", "lat"}:
        return inputs.sites_in_words(sites.read_sites(path))
    if "efficiency" in columns_in(path, efficiencies.SPELLINGS):
        return inputs.efficiency_in_words(efficiencies.read_efficiency(path))
    return inputs.spectrum_in_words(jaxrecon.read_spectrum(path))


def _with_stand_ins(words: Callable[..., str], **stand_ins: Any) -> str:
    """A file can be shown before its user has answered for what it cannot say."""
    try:
        return words(**stand_ins)
    except Unstated as question:
        if question.key in stand_ins:
            raise
        shown = _with_stand_ins(words, **stand_ins, **{question.key: question.stand_in})
        return f"{shown}\n\nNeeded: {question} Above, {question.stand_in} stands in for it."


def _fields(fields: Fields) -> str:
    shape = [fields.sizes[dim] for dim in ("time", "lat", "lon") if dim in fields.sizes]

    def content(field: Any) -> tuple[int, float, tuple[int, ...]]:
        place = np.unravel_index(field.argmax(), shape) if field.size else (0,) * len(shape)
        return int((field > 0).sum()), float(field.max()), tuple(map(int, place))

    rows = np.arange(fields.sizes["sample"])
    if "lon" in fields.sizes:
        contents = list(in_order(lambda row: content(fields.read_sparse(int(row))), rows))
    else:
        contents = list(map(content, fields.read(rows)))
    return (
        f"{inputs.fields_in_words(fields.labels)}\n\n{inputs.each_field(fields.labels, contents)}"
    )


def _result_or_winds(path: Path) -> str:
    with open_netcdf(path, "NetCDF file", decode_cf=False) as dataset:
        is_result = "format_version" in dataset.attrs
    if not is_result:
        return _with_stand_ins(lambda **more: inputs.winds_in_words(read_winds(path, **more)))
    from jaxrecon.report.summary import as_text

    return as_text(jaxrecon.load_result(path))


def _case(path: Path) -> str:
    from jaxrecon.analysis.sources.pairing import pair
    from jaxrecon.analysis.sources.problem import prepare
    from jaxrecon.analysis.sources.sites import checked_sites

    case = jaxrecon.load_case(path)
    problem, source = prepare(case), case.source
    checked_sites(case, problem)
    members: Any = case.fields if isinstance(case.fields, dict) else {"": case.fields}
    labels = [one.labels for one in members.values()]
    named = "sample" in labels[0].coords
    paired = labels[0]["sample"].values[pair(problem.samples, labels[0])] if named else None
    given = [
        key
        for key in ("lon", "lat", "time", "amount", "rate", "duration_h")
        if getattr(source, key) is not None
    ]
    record = problem.assumptions if "" in members else next(iter(problem.assumptions.values()))
    half_life, model_error = record["half_life_applied"], case.likelihood.model_error
    parts = [
        inputs.samples_in_words(problem.samples, paired),
        *map(inputs.fields_in_words, labels),
        inputs.sites_in_words(case.sites) if isinstance(case.sites, xr.Dataset) else "",
        inputs.model_in_words(source.release, half_life, model_error),
        inputs.prior_in_words(problem.bounds, problem.domain.start, given, problem.unit.amount),
        warning_lines(problem.warnings),
    ]
    return "\n\n".join(filter(None, parts))
