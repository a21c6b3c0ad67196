"""A suite's report as plain text."""

from itertools import groupby
from typing import Any

from jaxrecon.bench import Part

_TITLES = {
    Part.likelihood: "Source likelihood, at draws from the prior",
    Part.dream: "MT-DREAM(ZS) on a correlated Gaussian; a step is one chain's 3-try move",
    Part.gibbs: "Spectrum samplers; a sweep is of one chain in one window; ESS is of lines' areas",
    Part.evidence: "Time to an error of 0.05 in ln Z: seconds x mean squared error / 0.05^2",
    Part.scaling: "Whole calls at 1 and 10 times the size (target: 12 times the time and memory)",
    Part.paper: "11 samples, 25 x 16 degrees and 4 days, with packing (target: 20 s and 4000 MB)",
    Part.questions: "Whole calls on 144 samples with a constant release, the fields being packed",
    Part.batches: "Small cases and spectra in one batch, against warm single calls",
}
_HEADINGS = {
    "evaluations_per_s": "evaluations/s",
    "chains": "chains",
    "steps_per_s": "steps/s",
    "sweeps_per_s": "sweeps/s",
    "median_ess_per_s": "ESS/s",
    "least_ess_per_s": "least",
    "seconds_to_0.05": "s to 0.05",
    "rms_error": "error",
    "error_against": "against",
    "seeds": "seeds",
    "items": "items",
    "items_per_s": "items/s",
    "single_calls_per_s": "alone",
    "throughput_ratio": "ratio",
    "whole_s": "whole s",
    "compilations": "compilations",
    "memory_growth": "growth",
    "seconds": "warm s",
    "time_ratio": "x time",
    "first_call_s": "first s",
    "compile_s": "compile s",
    "peak_host_mb": "peak MB",
    "memory_ratio": "x memory",
    "peak_device_mb": "card MB",
    "device_memory_ratio": "x card",
}
_NOTES = "Compiling is timed without the persistent cache. Peak memory includes the inputs."
_SHARED = "* In the process of the row above: its compiled code is reused, and its peak counts."


def as_table(report: dict[str, Any]) -> str:
    records = report["records"]
    sections = [_machine(report["machine"])] if report["machine"] else []
    for part, rows in groupby(records, lambda record: record["part"]):
        sections.append(f"{part}: {_TITLES[part]}\n{_section(list(rows))}")
    notes = [_NOTES] + [_SHARED] * any(map(_shares_a_process, records))
    sections.append("\n".join([*notes, f"It all took {report['seconds']:.0f} s."]))
    errors = {record["error"]: record["name"] for record in records[::-1] if "error" in record}
    sections += [f"{name} failed:\n{error}" for error, name in reversed(errors.items())]
    return "\n\n".join(sections) + "\n"


def _machine(machine: dict[str, Any]) -> str:
    cards = f"{machine['num_devices']} x " * (machine["backend"] != "cpu")
    cores = f"{machine['num_cores']} CPU core" + "s" * (machine["num_cores"] > 1)
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return f"{cards}{machine['device']}, {cores}, {machine['precision']}\n{versions}"


def _section(records: list[dict[str, Any]]) -> str:
    hidden = ("seconds", "first_call_s") if any(map(_is_a_rate, records)) else ()
    names = [
        name
        for name in _HEADINGS
        if name not in hidden and any(record.get(name) is not None for record in records)
    ]
    lines = [["", *(_HEADINGS[name] for name in names), ""]] if names else []
    for record in records:
        label = record["name"] + " *" * _shares_a_process(record)
        lines.append([label, *(_cell(record.get(name)) for name in names), _remark(record)])
    first, *widths, _ = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join(["", label.ljust(first), *map(str.rjust, cells, widths), remark]).rstrip()
        for label, *cells, remark in lines
    )


def _is_a_rate(record: dict[str, Any]) -> bool:
    return any(name.endswith("_per_s") for name in record)


def _shares_a_process(record: dict[str, Any]) -> bool:
    return not record.get("fresh_process", True)


def _remark(record: dict[str, Any]) -> str:
    if record["status"] != "ok":
        return record["status"]
    return "" if record.get("converged", True) else "not converged"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):,.0f}" if value >= 99.95 else f"{value:#.3g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else value
