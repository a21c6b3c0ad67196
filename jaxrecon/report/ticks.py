"""Labels for logarithmic axes."""

from matplotlib.ticker import FuncFormatter


def plain_numbers() -> FuncFormatter:
    """Typesetting powers of ten would take longer than the rest of a plot."""
    return FuncFormatter(lambda value, _: f"{value:g}".replace("+0", "").replace("e-0", "e-"))
