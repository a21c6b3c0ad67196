"""A source-reconstruction problem, built in Python or loaded from a case file."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import xarray as xr

from jaxrecon.analysis.case_spectra import Spectra
from jaxrecon.analysis.settings import Classical, Event, Likelihood, Sampler, Source
from jaxrecon.io import case_file
from jaxrecon.io.errors import InputError
from jaxrecon.io.fields import Fields
from jaxrecon.io.output import sha256_of
from jaxrecon.io.samples import read_samples
from jaxrecon.io.sensitivity import FieldFiles
from jaxrecon.io.sites import read_sites
from jaxrecon.source import Release, Term

OneSet: TypeAlias = Fields | xr.DataArray


@dataclass(frozen=True)
class Case:
    """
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


@dataclass(frozen=True)
class _CaseFile:
    srs: list[FieldFiles]
    samples: Path | None = None
    spectra: Spectra | None = None
    unit: str | None = None
    sites: Path | None = None
    event: Event | None = None
    classical: Classical | None = None
    source: Source = field(default_factory=Source)
    likelihood: Likelihood = field(default_factory=Likelihood)
    sampler: Sampler = field(default_factory=Sampler)
    note: str = ""


def load_case(
    path: Path | str,
    samples: Path | str | None = None,
    *,
    progress: Callable[[str], object] = lambda _: None,
) -> Case:
    """Read a case file, with `samples` in place of its sample table if that is given.

    The fields' values are read by the first run that needs them. Any spectra are analysed here.
    """
    path = Path(path)
    content = case_file.read_toml(path, "case file")
    is_ensemble = isinstance(srs := content.get("srs"), list)
    if srs is not None:
        listed = srs if isinstance(srs, list) else [srs]
        content["srs"] = [{"path": one} if isinstance(one, str) else one for one in listed]
    if isinstance(content.get("classical"), bool):
        content["classical"] = {} if content["classical"] else None
    if isinstance(source := content.get("source"), dict) and {"rate", "duration_h"} & set(source):
        source.setdefault("release", "constant")
    settings = case_file.validate(path, content, _CaseFile)

    if settings.samples and settings.spectra:
        raise InputError(f"{path}: it names both samples and spectra. Remove one of the two.")
    samples = samples or (settings.samples and path.parent / settings.samples.expanduser())
    if not (samples or settings.spectra):
        raise InputError(f'{path}: the key samples is missing. Add samples = "samples.csv".')
    table = read_samples(samples, settings.unit) if samples else None
    sites = settings.sites and read_sites(path.parent / settings.sites.expanduser())
    files = [replace(one, path=path.parent / one.path.expanduser()) for one in settings.srs]
    members = dict(zip(_member_names(files, path) if is_ensemble else [""], files, strict=True))
    fields = {name: one.open() for name, one in members.items()}
    inputs = sha256_of([path])
    for name, one in fields.items():
        inputs |= {str(Path(name, file)): digest for file, digest in sha256_of(one.files).items()}
    if table is None:  # Last, since it takes the longest.
        assert settings.spectra
        table, digests = settings.spectra.measure(path, progress)
        inputs |= digests
    return Case(
        table,
        fields if is_ensemble else fields[""],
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


def _member_names(files: list[FieldFiles], case: Path) -> list[str]:
    """The files' names less their suffix, with as much of their folders as tells them apart."""
    if not files:
        raise InputError(f"{case}: srs is an empty list. Name at least one file or folder.")
    paths = [Path(os.path.normpath(one.path.absolute())) for one in files]
    stems = [path if path.is_dir() else path.with_suffix("") for path in paths]
    names = [one.name or stem.name for one, stem in zip(files, stems, strict=True)]
    if len(set(names)) < len(names):
        common = os.path.commonpath([path.parent for path in paths])
        below = [stem.relative_to(common).as_posix() for stem in stems]
        names = [one.name or name for one, name in zip(files, below, strict=True)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"{case}: two members of srs are called {repeated[0]}. Remove one, or write it as "
            '{ path = "...", name = "..." }.'
        )
    return names
