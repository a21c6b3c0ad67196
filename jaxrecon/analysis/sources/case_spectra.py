"""The `spectra` key of a case file, which stands in for its sample table."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import xarray as xr

from jaxrecon.analysis.results import as_json
from jaxrecon.io.errors import InputError
from jaxrecon.io.samples import samples_from_frame


@dataclass(frozen=True)
class Spectra:
    """See `concentrations`."""

    path: Path | list[Path]
    nuclide: str | list[str]
    blank: Path | None = None
    efficiency: Path | None = None
    false_alarm: float = 0.05

    def files(self, case: Path) -> list[Path]:
        from jaxrecon.io.countings import spectrum_paths  # Slow to import.

        paths, *others = self._beside(case)
        others = list(filter(None, others))
        return spectrum_paths(paths, others) + others

    def measure(
        self, case: Path, progress: Callable[[str], object]
    ) -> tuple[xr.Dataset, dict[str, str]]:
        """The samples, and the SHA-256 of each file."""
        from jaxrecon.analysis.spectra.concentrations import concentrations  # Slow to import.

        paths, blank, efficiency = self._beside(case)
        table = concentrations(
            paths,
            self.nuclide,
            blank=blank,
            efficiency=efficiency,
            false_alarm=self.false_alarm,
            progress=progress,
        )
        if without_air := table["file"][table["unit"] == "Bq"].tolist():
            raise InputError(
                f"{case}: {without_air[0]} is no station's message, so it gives no concentration "
                "in air. Leave it out, or give a sample table."
            )
        samples = samples_from_frame(table, f"the spectra of {case}")
        samples["place"] = "sample", table["file"].to_numpy(str)
        samples.attrs["warnings"] = json.dumps(table.attrs["warnings"])
        samples.attrs["spectra"] = as_json(asdict(self))
        return samples, {f"spectra/{name}": own for name, own in table.attrs["inputs"].items()}

    def _beside(self, case: Path) -> tuple[list[Path], Path | None, Path | None]:
        paths = self.path if isinstance(self.path, list) else [self.path]
        blank, efficiency = (
            one and case.parent / one.expanduser() for one in (self.blank, self.efficiency)
        )
        return [case.parent / one.expanduser() for one in paths], blank, efficiency
