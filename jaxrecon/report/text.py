"""What the terminal's reports share."""

from collections.abc import Callable, Sequence

Table = Sequence[Sequence[str]]  # The header is the first row.


def aligned(rows: Table, justify: Callable[[str, int], str] = str.ljust) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(justify, row, widths)).rstrip() for row in rows)


def first_rows(rows: Table, most: int, total: int) -> str:
    """`rows` need hold only the first `most` of the `total`."""
    return aligned(rows[: 1 + most]) + f"\nand {total - most} more" * (total > most)


def warning_lines(warnings: Sequence[str]) -> str:
    return "\n".join(f"Warning: {warning}" for warning in warnings)
