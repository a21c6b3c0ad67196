// The spectrum's zooming plot, and tables that sort. Texts reach the page only as text.
const view = JSON.parse(document.getElementById("view").textContent);
const holder = document.getElementById("plot");
const whole = { min: view.energy[0], max: view.energy.at(-1) };
const plain = (value) => (value == null ? "" : Number(value.toPrecision(6)).toLocaleString("en"));
let fit, residuals;

// The largest first, so that a crowded view names those and a zoom reveals the rest.
function labelPeaks(plot) {
  const { ctx, bbox } = plot, size = 12 * uPlot.pxRatio, taken = [], shown = [];
  ctx.save();
  Object.assign(ctx, { font: `${size}px system-ui`, fillStyle: "#222", textAlign: "left", textBaseline: "middle" });
  for (const { energy, label } of [...view.peaks].sort((a, b) => b.area - a.area)) {
    const x = plot.valToPos(energy, "x", true);
    if (x < bbox.left || x > bbox.left + bbox.width || taken.some((other) => Math.abs(other - x) < 1.1 * size)) continue;
    const near = view.counts.slice(plot.posToIdx(x - size / 2, true), plot.posToIdx(x + size / 2, true) + 1);
    const top = plot.valToPos(Math.max(...near, 1), "y", true) - size / 2;
    ctx.setTransform(0, -1, 1, 0, x, Math.max(top, ctx.measureText(label).width));
    ctx.fillText(label, 0, 0);
    taken.push(x);
    shown.push(label);
  }
  ctx.restore();
  holder.setAttribute("aria-label", `The spectrum, with peaks at ${shown.join("; ")}`);
}

function zoom(range) {
  for (const plot of [fit, residuals]) plot?.setScale("x", range);
}

function draw(range) {
  const log = document.getElementById("log").checked;
  const counts = (_, low, high) => {
    if (!log) return [0, 1.4 * Math.max(high, 1)];
    const least = Math.max(0.8 * low, 0.5), decade = 10 ** Math.floor(Math.log10(least));
    const floor = decade * Math.floor(least / decade); // The ticks are its multiples.
    return [floor, floor * (Math.max(high, 2) / floor) ** 1.5];
  };
  const positive = (values) => (log ? values.map((value) => Math.max(value, 0.5)) : values);
  const line = (label, stroke, values) => ({ label, stroke, points: { show: false }, value: (_, __, ___, index) => plain(values[index]) });
  const shared = { width: holder.clientWidth, cursor: { y: false, sync: { key: "spectrum" } } };
  const energy = { label: view.axis, value: (_, value) => plain(value) };
  for (const plot of [fit, residuals]) plot?.destroy();
  fit = new uPlot({
    ...shared,
    height: 430,
    scales: { x: { time: false }, y: { distr: log ? 3 : 1, range: counts } },
    axes: [{ size: 30 }, { label: "Counts per channel", size: 80 }],
    series: [
      energy,
      line("Counts", "#41ab5d", view.counts),
      line("Fit", "#d7191c", view.fit),
      line("Background", "#000", view.background),
    ],
    hooks: { draw: [labelPeaks] },
  }, [view.energy, ...[view.counts, view.fit, view.background].map(positive)], holder);
  residuals = new uPlot({
    ...shared,
    height: 190,
    legend: { show: false },
    scales: { x: { time: false }, y: { range: (_, low, high) => [Math.min(low, -4), Math.max(high, 4)] } },
    axes: [{ label: view.axis, size: 30 }, { label: "Residual", size: 80, space: 15 }],
    series: [energy, { stroke: "#444", paths: () => null, points: { show: true, size: 2.5, width: 0, fill: "#444" } }],
  }, [view.energy, view.residuals], holder);
  zoom(range);
}

const redraw = () => draw({ min: fit.scales.x.min, max: fit.scales.x.max });
document.getElementById("controls").hidden = false;
document.getElementById("log").onchange = window.onresize = redraw;
document.getElementById("whole").onclick = () => zoom(whole);
draw(whole);

document.querySelectorAll("#peaks tbody tr").forEach((row, number) => {
  const { energy, fwhm } = view.peaks[number], reach = 12 * fwhm;
  row.onclick = () => {
    zoom({ min: Math.max(energy - reach, whole.min), max: Math.min(energy + reach, whole.max) });
    holder.scrollIntoView({ block: "nearest" });
  };
});

for (const heading of document.querySelectorAll(".scroll th")) {
  heading.onclick = () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    const text = (row) => row.cells[heading.cellIndex].textContent;
    const order = (a, b) => parseFloat(a) - parseFloat(b) || a.localeCompare(b, "en", { numeric: true });
    body.append(...[...body.rows].sort((a, b) => sign * order(text(a), text(b))));
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
  };
}
