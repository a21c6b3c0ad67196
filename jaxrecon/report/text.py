"""What the terminal's reports share."""

import json
from collections.abc import Callable, Sequence

import xarray as xr

Table = Sequence[Sequence[str]]  # The header is the first row.


def aligned(rows: Table, justify: Callable[[str, int], str] = str.ljust) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(justify, row, widths)).rstrip() for row in rows)


def warning_lines(result: xr.DataTree) -> str:
    return "\n".join(f"Warning: {warning}" for warning in json.loads(result.attrs["warnings"]))
