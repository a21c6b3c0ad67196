"""Draw docs/demo.png from the folder that `jaxrecon demo` wrote."""

import io
import sys
from pathlib import Path

from PIL import Image

import jaxrecon
from jaxrecon import plots

HEIGHT = 520

folder, parts = Path(sys.argv[1]), []
ore = jaxrecon.read_spectrum(folder / "spectrum.csv")
for figure in (
    plots.plot_location(jaxrecon.load_result(folder)),
    plots.plot_spectrum(jaxrecon.fit_spectrum(ore, energy_range=(170, 370))),
):
    figure.savefig(image := io.BytesIO(), dpi=HEIGHT / figure.get_figheight())
    parts.append(Image.open(image))
whole = Image.new("RGB", (sum(part.width for part in parts), HEIGHT), "white")
whole.paste(parts[0])
whole.paste(parts[1], (parts[0].width, 0))
whole.quantize(64).save(Path(__file__).parents[1] / "docs/demo.png", optimize=True)
