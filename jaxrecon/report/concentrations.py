"""The results of `concentrations`, for the terminal."""

import pandas as pd

from jaxrecon.report.text import first_rows, warning_lines

_MOST_LISTED = 40


def results_in_words(table: pd.DataFrame, false_alarm: float) -> str:
    rows: list[tuple] = [
        (
            "Sample",
            "Nuclide",
            "Result",
            "Threshold",
            "Detection limit",
            "Unit",
            "Lines (keV)",
            "Note",
        )
    ]
    for row in table.head(_MOST_LISTED).to_dict("records"):
        result = (
            f"{row['value']:.4g} ± {row['uncertainty']:.3g}" if row["detected"] else "not detected"
        )
        limits = (f"{row[name]:.3g}" for name in ("threshold", "detection_limit"))
        rows.append(
            (row["id"], row["nuclide"], result, *limits, row["unit"], row["lines"], row["note"])
        )
    parts = [
        first_rows(rows, _MOST_LISTED, len(table)),
        f"A sample without the nuclide passes the threshold {100 * false_alarm:g} % of the time.",
        warning_lines(table.attrs["warnings"]),
    ]
    return "\n\n".join(filter(None, parts))
