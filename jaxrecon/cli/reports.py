"""A stored result's page and regions."""

import json
from functools import partial
from pathlib import Path

import typer

from jaxrecon.io.errors import InputError
from jaxrecon.io.output import write_files
from jaxrecon.io.result_file import load_result
from jaxrecon.report.regions import credible_regions, is_mapped
from jaxrecon.saving import write_page


def draw_again(path: Path, page: Path | None, geojson: Path | None) -> None:
    result = load_result(path)
    page = page or (path if path.is_dir() else path.parent) / "report.html"
    page = page / "report.html" if page.is_dir() or not page.suffix else page
    if result.attrs.get("kind") not in ("source", "spectrum"):
        raise InputError(f"{path}: only a source or a spectrum has a report. Open it with xarray.")
    if geojson and not is_mapped(result):
        raise InputError(f"{path}: this result has no map, and so no regions. Leave out --geojson.")
    # A slip of the hand must not replace a result or an input.
    for file, suffixes in ((page, (".html", ".htm")), (geojson, (".geojson", ".json"))):
        if file and (file.suffix.lower() not in suffixes or file.name == "summary.json"):
            raise InputError(f"{file}: give another name, which ends in {suffixes[0]}.")
    write_files(page.parent, {page.name: partial(write_page, result)})
    if geojson:
        text = json.dumps(credible_regions(result))
        write_files(geojson.parent, {geojson.name: lambda aside: aside.write_text(text)})
    typer.echo(f"Wrote {page}{f' and {geojson}' if geojson else ''}.")
