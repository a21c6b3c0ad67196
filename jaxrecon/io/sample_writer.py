"""The sample table, written."""

from pathlib import Path

import pandas as pd

from jaxrecon.io.errors import first_bytes
from jaxrecon.io.output import write_files

_FIRST_COLUMNS = b"id,station,start,stop,nuclide,"


def is_written_table(path: Path) -> bool:
    return first_bytes(path, len(_FIRST_COLUMNS)) == _FIRST_COLUMNS


def sample_text(table: pd.DataFrame, digits: int = 6) -> str:
    """A text that a spreadsheet would run, such as =1+1, gets an apostrophe that reading drops."""
    texts = [name for name in table if pd.api.types.is_string_dtype(table[name])]
    safe = {name: table[name].str.replace(r"^(?=[=+\-@\t\r])", "'", regex=True) for name in texts}
    return table.assign(**safe).to_csv(
        index=False,
        date_format="%Y-%m-%dT%H:%M:%SZ",
        float_format=f"%.{digits}g",
        lineterminator="\n",
    )


def write_table(table: pd.DataFrame, path: Path, digits: int = 6) -> None:
    text = sample_text(table, digits).encode()
    write_files(path.parent, {path.name: lambda aside: aside.write_bytes(text)})
