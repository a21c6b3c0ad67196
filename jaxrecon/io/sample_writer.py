"""The sample table, written."""

from pathlib import Path

import pandas as pd

from jaxrecon.io.output import write_files


def sample_text(table: pd.DataFrame) -> str:
    """A text that a spreadsheet would run, such as =1+1, gets an apostrophe that reading drops."""
    texts = [name for name in table if pd.api.types.is_string_dtype(table[name])]
    safe = {name: table[name].str.replace(r"^(?=[=+\-@\t\r])", "'", regex=True) for name in texts}
    return table.assign(**safe).to_csv(
        index=False, date_format="%Y-%m-%dT%H:%M:%SZ", float_format="%.6g", lineterminator="\n"
    )


def write_samples(table: pd.DataFrame, path: Path) -> None:
    write_files(
        path.parent, {path.name: lambda aside: aside.write_bytes(sample_text(table).encode())}
    )
