"""What a case file says, before any file that it names is read."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from jaxrecon.analysis.settings import Classical, Event, Likelihood, Sampler, Source
from jaxrecon.analysis.sources.case_spectra import Spectra
from jaxrecon.io import case_file
from jaxrecon.io.errors import InputError
from jaxrecon.io.sensitivity import FieldFiles


@dataclass(frozen=True)
class CaseFile:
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

    def files(self, path: Path) -> list[Path]:
        """All that the case at `path` is read from, but for its fields."""
        spectra = self.spectra.files(path) if self.spectra else []
        return [path, *filter(None, (self.samples, self.sites)), *spectra]


def read_case_file(path: Path, samples: Path | str | None = None) -> CaseFile:
    """Its paths then start from the working folder, and only an ensemble's fields have names."""
    content = case_file.read_toml(path, "case file")
    is_ensemble = isinstance(srs := content.get("srs"), list)
    if srs is not None:
        listed = srs if isinstance(srs, list) else [srs]
        content["srs"] = [{"path": one} if isinstance(one, str) else one for one in listed]
    if isinstance(content.get("classical"), bool):
        content["classical"] = {} if content["classical"] else None
    if isinstance(source := content.get("source"), dict) and {"rate", "duration_h"} & set(source):
        source.setdefault("release", "constant")
    settings = case_file.validate(path, content, CaseFile)

    if settings.samples and settings.spectra:
        raise InputError(f"{path}: it names both samples and spectra. Remove one of the two.")
    samples = samples or (settings.samples and path.parent / settings.samples.expanduser())
    if not (samples or settings.spectra):
        raise InputError(f'{path}: the key samples is missing. Add samples = "samples.csv".')
    files = [replace(one, path=path.parent / one.path.expanduser()) for one in settings.srs]
    names = _member_names(files, path) if is_ensemble else [None]
    return replace(
        settings,
        srs=[replace(one, name=name) for one, name in zip(files, names, strict=True)],
        samples=Path(samples) if samples else None,
        sites=settings.sites and path.parent / settings.sites.expanduser(),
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
