"""A measuring process. It writes a line of JSON about the machine, then one for each job."""

import json
import math
import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

from jaxrecon.bench.device import describe, peak_memory


def measure(name: str, arguments: dict[str, Any], quick: bool) -> dict[str, Any]:
    module, function = name.split(".")
    try:
        figures = getattr(import_module(f"jaxrecon.bench.{module}"), function)(quick, **arguments)
    except Exception:  # Such as running out of memory, which need not stop the other jobs.
        return {"status": "failed", "error": traceback.format_exc().strip()}
    finite = {  # JSON has no NaN.
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in figures.items()
    }
    return {"status": "ok"} | finite | peak_memory()


def main(output: str, jobs: str, *flags: str) -> None:
    with Path(output).open("w") as file:
        print(json.dumps(describe()), file=file, flush=True)
        for index, (name, arguments) in enumerate(json.loads(jobs)):
            figures = measure(name, arguments, "quick" in flags) | {"fresh_process": index == 0}
            print(json.dumps(figures), file=file, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
