"""The JSON record: the hardware, each environment's versions, and a row for each measurement."""

import json
import os
import platform
import sys

from jaxrecon.bench.host import processor


def hardware():
    return {
        "cpu": processor(),
        "cores": len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count(),
        "memory_gb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9),
        "system": f"{platform.system()} {platform.machine()}",
    }


def load(path):
    if path is not None and path.exists():
        return json.loads(path.read_text())
    return {"hardware": hardware(), "environments": [], "rows": []}


def add(record, row, versions):
    """Add a row, in the place of any earlier measurement of the same thing."""

    def key(row):
        return row["table"], row["problem"], row["sampler"]

    if versions not in record["environments"]:
        record["environments"].append(versions)
    row = row | {"environment": record["environments"].index(versions)}
    record["rows"] = list({key(each): each for each in [*record["rows"], row]}.values())


def save(record, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".part")  # An interrupted write must not lose the rest.
    draft.write_text(json.dumps(record, indent=1) + "\n")
    draft.replace(path)
