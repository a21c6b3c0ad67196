"""A source-reconstruction problem, built in Python or loaded from a case file."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from jaxrecon.analysis.methods import silent
from jaxrecon.analysis.settings import Classical, Event, Likelihood, Sampler, Source
from jaxrecon.analysis.sources.case_keys import CaseFile, read_case_file
from jaxrecon.io.fields import Fields
from jaxrecon.io.output import sha256_of
from jaxrecon.io.samples import read_samples
from jaxrecon.io.sites import read_sites
from jaxrecon.source import Release, Term

type OneSet = Fields | xr.DataArray


@dataclass(frozen=True)
class Case:
    """The samples, the fields and the hypothesis that `locate` takes.

    Attributes
    ----------
    samples
        From `read_samples`, or a DataFrame with the columns of the sample table.
    fields
        `srs(sample, time, lat, lon)` or `srs(sample, time)`, with the attribute `units = "m-3"`.
        A list of them, or a dict by name, is an ensemble.
    priors
        NumPyro distributions that replace the default priors of `lon`, `lat`, `start_h`,
        `duration_h`, and `amount` or `rate` (or their `log10_`). Each is cut to its bounds.
    origin, inputs, note
        For messages and the result: where the case came from, the SHA-256 of each file, and a
        line to show above the answer.
    sites
        From `read_sites`, or a DataFrame with the columns of the site table.
    terms
        Log likelihoods of other data: pytrees that are called with a dict of the parameters.
    release
        A model of your own, in place of `source.release`. Its strength is `source.amount`.
    """

    samples: xr.Dataset | pd.DataFrame
    fields: OneSet | Sequence[OneSet] | Mapping[str, OneSet]
    source: Source = field(default_factory=Source)
    likelihood: Likelihood = field(default_factory=Likelihood)
    sampler: Sampler = field(default_factory=Sampler)
    priors: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    origin: str = "the case"
    inputs: Mapping[str, str] = field(default_factory=dict)
    sites: xr.Dataset | pd.DataFrame | None = None
    event: Event | None = None
    classical: Classical | None = None
    terms: Sequence[Term] = ()
    release: Release | None = None


def load_case(
    path: Path | str,
    samples: Path | str | None = None,
    *,
    progress: Callable[[str], object] = silent,
) -> Case:
    """Read a case file, with `samples` in place of its sample table if that is given.

    The fields' values are read by the first run that needs them. Any spectra are analysed here.
    """
    settings = read_case_file(Path(path), samples)
    fields = (one.open() for one in settings.srs)
    return case_of(Path(path), settings, ((one, sha256_of(one.files)) for one in fields), progress)


def case_of(
    path: Path,
    settings: CaseFile,
    opened: Iterable[tuple[Fields, dict[str, str]]],
    progress: Callable[[str], object],
) -> Case:
    """`opened` gives each of `settings.srs`, with the SHA-256 of its files."""
    table = read_samples(settings.samples, settings.unit) if settings.samples else None
    sites = settings.sites and read_sites(settings.sites)
    fields, inputs = {}, sha256_of([path])
    for files, (one, digests) in zip(settings.srs, opened, strict=True):
        fields[name := files.name or ""] = one
        inputs |= {str(Path(name, file)): digest for file, digest in digests.items()}
    if table is None:  # Last, since it takes the longest.
        assert settings.spectra
        table, digests = settings.spectra.measure(path, progress)
        inputs |= digests
    return Case(
        table,
        fields.get("", fields),
        settings.source,
        settings.likelihood,
        settings.sampler,
        note=settings.note,
        origin=str(path),
        inputs=inputs,
        sites=sites,
        event=settings.event,
        classical=settings.classical,
    )
