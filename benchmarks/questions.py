"""How often each of the analyst's questions is answered rightly.

python benchmarks/questions.py [sites members nuclides counts profiles twins etex]

The last two need JAXRECON_TEST_DATA. `jaxrecon bench --only questions` has the times.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import jaxrecon
from jaxrecon.report.summary import as_text
from jaxrecon.simulate.questions import NUCLIDE_FACTORS, TRUE, question_case
from real_data import WEATHER, locate_etex, share_near_the_truth
from reference_cases import data_folder

SEEDS = range(100, 120)


def answers(name):
    for seed in SEEDS:
        case, releases = question_case(name, np.random.default_rng(seed), 1 + seed % 2)
        yield jaxrecon.summarise(jaxrecon.locate(case)), releases


def chosen(table, truth):
    probability = {name: row["probability"] for name, row in table.items()}
    return {
        "wins": max(probability, key=probability.get) == truth,
        "probability": probability[truth],
    }


def covered(summary, name, truth):
    low, median, high = summary["parameters"][name]["quantiles"]
    errors = {"factor off": 10 ** abs(median - truth), "interval, factor": 10 ** (high - low)}
    return {"covered": low < truth < high, "converged": summary["converged"]} | errors


def show(title, rows):
    table = pd.DataFrame(rows)
    figures = [
        f"{name} {column.sum()} of {len(column)}"
        if column.dtype == bool
        else f"{name}: median {column.median():.3g} ({column.min():.3g} to {column.max():.3g})"
        for name, column in table.items()
    ]
    print(title, *figures, sep="; ", flush=True)


def sites():
    show("50 sites", [chosen(found["sites"], TRUE) for found, _ in answers("50 sites")])


def members():
    tables = [found["members"] for found, _ in answers("10 members")]
    show("10 members", [chosen(table, TRUE) for table in tables])
    beats = [table[TRUE]["log_evidence"] - table["5"]["log_evidence"] for table in tables]
    show("Against the opposite meanders", [{"wins": lead > 0, "lead": lead} for lead in beats])


def nuclides():
    found = [summary for summary, _ in answers("3 nuclides")]
    for nuclide in ("Xe-131m", "Xe-135"):
        truth, rows = np.log10(NUCLIDE_FACTORS[nuclide] / NUCLIDE_FACTORS["Xe-133"]), []
        for summary in found:
            name, sign = f"log10_ratio_{nuclide}_to_Xe-133", 1
            if name not in summary["parameters"]:
                name, sign = f"log10_ratio_Xe-133_to_{nuclide}", -1
            rows.append(covered(summary, name, sign * truth))
        show(f"{nuclide} to Xe-133", rows)


def counts():
    rows = [
        chosen(found["counts"], str(len(releases))) | {"converged": found["converged"]}
        for found, releases in answers("1 to 3 sources")
    ]
    show("1 to 3 sources", rows)


def profiles():
    for name in ("profile, known site", "profile, 3 segments"):
        rows = [
            covered(found, "log10_amount", np.log10(sum(one.amount for one in releases)))
            for found, releases in answers(name)
        ]
        show(name, rows)


def twins():
    """Each HYSPLIT case has one source, and its site is listed with those of the other 29."""
    folder = data_folder() / "source/twin"
    case, truth = (
        jaxrecon.load_case(folder / "case.toml"),
        pd.read_csv(folder / "cases/truth.csv", dtype={"case": str}),
    )
    listed = {"sites": truth[["case", "lon", "lat"]].rename(columns={"case": "name"})}
    counted = {"source": replace(case.source, count=(1, 2))}
    rows = {"sites": [], "counts": []}
    for name in truth["case"]:
        own = replace(case, samples=jaxrecon.read_samples(folder / f"cases/{name}.csv"))
        for group, change, true in (("sites", listed, name), ("counts", counted, "1")):
            found = jaxrecon.summarise(jaxrecon.locate(replace(own, **change)))
            rows[group].append(chosen(found[group], true))
    for group, own in rows.items():
        show(f"HYSPLIT, {group}", own)


def etex():
    print(as_text(locate_etex("both")))
    for name in WEATHER:
        result = locate_etex(name, "profile")
        print(name, as_text(result), f"Within 6 h: {share_near_the_truth(result):.0%}", sep="\n")


if __name__ == "__main__":
    parts = [sites, members, nuclides, counts, profiles, twins, etex]
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
