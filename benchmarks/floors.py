"""Each hot loop beside its floor, on one core: `taskset -c 0 python benchmarks/floors.py`.

A floor is the greater of two times: that of the loop's transcendental calls and random words, and
that of the bytes it must read. Each is priced by a plain XLA loop that does nothing else.
"""

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np

from jaxrecon.analysis.devices import compiled
from jaxrecon.analysis.seeds import key_from
from jaxrecon.analysis.sources.packing import padded_samples
from jaxrecon.bench import dream, gibbs, likelihood, sweeps
from jaxrecon.bench.timing import timed
from jaxrecon.io.threads import num_cores
from jaxrecon.spectrum.collapsed.patches import LINE_BINS, MOVE_BINS

SIZE, TURNS = 4096, 2000
CELLS, STEPS, CHANNELS = 6400, 96, 250


def seconds_each(step, start, count, *arguments):
    loop = compiled(lambda x, *rest: jax.lax.fori_loop(0, TURNS, lambda n, x: step(n, x, *rest), x))
    return timed(lambda _: loop(start, *arguments), 5).seconds / (TURNS * count)


def unit_seconds():
    ones = jnp.ones(SIZE)
    return {
        "call": seconds_each(lambda _, x: jnp.log(jnp.exp(x) + 1e-6), ones, 2 * SIZE),
        "word": seconds_each(
            lambda n, x: x + jr.uniform(jr.fold_in(key_from(0), n), x.shape), ones, SIZE
        ),
        "byte": seconds_each(lambda _, x: x + 1, jnp.ones(2**15), 2**17),  # From the cache.
    }


def scattered_byte(num_rows, width):
    rng = np.random.default_rng(0)
    table = jnp.asarray(rng.random((num_rows, width), np.float32))
    rows = jnp.asarray(rng.integers(num_rows, size=(TURNS, 256)))
    return seconds_each(
        lambda n, x, table, rows: x + table[rows[n]], table[:256], 1024 * width, table, rows
    )


def likelihood_loop(num_samples):
    """Two logarithms a sample, and 12 calls for the priors. Four corners are read."""
    rate = likelihood.evaluations(False, num_samples, CELLS, None)["evaluations_per_s"]
    price = {"byte": scattered_byte(CELLS * STEPS, padded_samples(num_samples))}
    return rate, {"call": 2 * num_samples + 12, "byte": 4 * 4 * num_samples}, price


def dream_loop(dim):
    """Five jumps, each from two archived rows. The floor leaves out the density."""
    rate = dream.steps(True, dim, 64)["steps_per_s"]
    return rate, {"call": 6, "word": dim + 19, "byte": 10 * 4 * dim}, {}


def collapsed_loop():
    """Three calls for a line at each edge, and a logarithm for each bin that a move changes."""
    [piece] = sweeps.auto_pieces(CHANNELS, 1)
    (births, splits, *_), atoms = piece.window.repeats, np.isfinite(piece.lines).sum()
    cells, bins = piece.window.background.blur.shape
    calls = births * 4 * LINE_BINS + atoms * (7 * MOVE_BINS + 3 * LINE_BINS)
    calls += splits // 2 * 10 * MOVE_BINS + 2 * bins + 4 * cells
    words = 8 * births + 7 * splits + 5 * atoms + cells
    counts = {"call": calls, "word": words, "byte": 4 * cells * (3 * bins + 3 * cells)}
    return gibbs.auto_sweeps(False, CHANNELS, 4)["sweeps_per_s"], counts, {}


def published_loop():
    """A binomial draw for each channel and each cell in its reach: two words and four calls."""
    response = sweeps.published_region(CHANNELS).model.response
    draws = 2 * float(response.reach) * (2**10 - 128)
    rate = gibbs.published_sweeps(False, CHANNELS, 4)["sweeps_per_s"]
    return rate, {"call": 4 * draws, "word": 2 * draws}, {}


if __name__ == "__main__":
    if num_cores() > 1:
        raise SystemExit(__doc__)
    units = unit_seconds()
    print(", ".join(f"a {name}: {1e9 * seconds:.2g} ns" for name, seconds in units.items()))
    print("| Loop | Calls | Words | Bytes | Floor, ns | Measured, ns | Ratio |")
    loops = {f"Likelihood, {count} samples": likelihood_loop(count) for count in (11, 110)}
    loops |= {f"MT-DREAM(ZS) step, {dim}-D": dream_loop(dim) for dim in (10, 100)}
    loops |= {"`auto` sweep": collapsed_loop(), "`published` sweep": published_loop()}
    for name, (rate, counts, own_prices) in loops.items():
        amounts = np.array([counts.get(unit, 0) for unit in units])
        costs = amounts * list((units | own_prices).values())
        floor = max(costs[0] + costs[1], costs[2])
        figures = " | ".join(f"{figure:,.0f}" for figure in (*amounts, 1e9 * floor, 1e9 / rate))
        print(f"| {name} | {figures} | {1 / (rate * floor):.1f} |")
