"""A source-reconstruction problem, built in Python or loaded from a case file."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import xarray as xr

from jaxrecon.analysis.settings import Likelihood, Sampler, Source
from jaxrecon.io import case_file
from jaxrecon.io.errors import InputError
from jaxrecon.io.fields import checked_fields
from jaxrecon.io.output import sha256_of
from jaxrecon.io.samples import read_samples
from jaxrecon.io.sensitivity import FieldFiles

Packed = TypeVar("Packed")


class Fields:
    """Sensitivity fields that will not change, so that runs can share their packed form.

    `load_case` makes one. Wrap an array of your own to run it many times, and then leave it alone.
    """

    def __init__(self, array: xr.DataArray) -> None:
        self._array, self._labelled = array, checked_fields(array)
        self._packed: dict[Hashable, Any] = {}

    def to_xarray(self) -> xr.DataArray:
        """The fields, whose values may still be on disk. Changing it leaves this object alone."""
        return self._labelled.copy()

    @property
    def labels(self) -> xr.Dataset:
        """The coordinates and attributes alone."""
        return self._labelled.coords.to_dataset().assign_attrs(self._labelled.attrs)

    def packed(self, key: Hashable, pack: Callable[[xr.DataArray], Packed]) -> Packed:
        """The result of `pack`, which is kept for as long as `key` stays the same."""
        if key not in self._packed:
            self._packed.clear()  # First, since two may not fit in memory.
            with self._array:  # Closes a file that reading opens.
                self._packed[key] = pack(self._labelled)
        return self._packed[key]


@dataclass(frozen=True)
class Case:
    """
    Attributes
    ----------
    samples
        From `read_samples`, or a DataFrame with the columns of the sample table.
    fields
        `srs(sample, time, lat, lon)` or `srs(sample, time)`, with the attribute `units = "m-3"`.
    priors
        NumPyro distributions that replace the default priors of `lon`, `lat`, `start_h`,
        `duration_h`, and `amount` or `rate` (or their `log10_`). Each is cut to its bounds.
    origin, inputs, note
        For messages and the result: where the case came from, the SHA-256 of each file, and a
        line to show above the answer.
    """

    samples: xr.Dataset | pd.DataFrame
    fields: Fields | xr.DataArray
    source: Source = field(default_factory=Source)
    likelihood: Likelihood = field(default_factory=Likelihood)
    sampler: Sampler = field(default_factory=Sampler)
    priors: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    origin: str = "the case"
    inputs: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _CaseFile:
    srs: FieldFiles
    samples: Path | None = None
    source: Source = field(default_factory=Source)
    likelihood: Likelihood = field(default_factory=Likelihood)
    sampler: Sampler = field(default_factory=Sampler)
    note: str = ""


def load_case(path: Path | str, samples: Path | str | None = None) -> Case:
    """Read a case file, with `samples` in place of its sample table if that is given.

    The fields' values are read by the first run that needs them.
    """
    path = Path(path)
    content = case_file.read_toml(path, "case file")
    if isinstance(content.get("srs"), list):
        raise InputError(
            f"{path}: srs is a list, and ensembles are not supported. Name one file or folder."
        )
    if isinstance(content.get("srs"), str):
        content["srs"] = {"path": content["srs"]}
    if isinstance(source := content.get("source"), dict) and {"rate", "duration_h"} & set(source):
        source.setdefault("release", "constant")
    settings = case_file.validate(path, content, _CaseFile)

    if samples is None:
        if settings.samples is None:
            raise InputError(f'{path}: the key samples is missing. Add samples = "samples.csv".')
        samples = path.parent / settings.samples.expanduser()
    table = read_samples(samples)
    files = replace(settings.srs, path=path.parent / settings.srs.path.expanduser())
    return Case(
        table,
        Fields(files.open()),
        settings.source,
        settings.likelihood,
        settings.sampler,
        note=settings.note,
        origin=str(path),
        inputs=sha256_of([path, *files.paths()]),
    )
