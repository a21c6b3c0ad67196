"""What the operating system says of the processor and this process. It needs no JAX."""

import platform
import re
import sys
from pathlib import Path


def processor() -> str:
    return _proc_entry("cpuinfo", "model name") or platform.processor() or platform.machine()


def peak_resident_bytes() -> int:
    if high_water := _proc_entry("self/status", "VmHWM"):  # Linux's getrusage counts the parent's.
        return 1024 * int(high_water.split()[0])
    if sys.platform == "win32":
        return 0
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _proc_entry(file: str, name: str) -> str | None:
    path = Path("/proc", file)
    found = re.search(rf"^{name}\s*:\s*(.+)", path.read_text(), re.M) if path.exists() else None
    return found[1] if found else None
