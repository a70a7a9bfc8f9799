// Curves over the steps of a run, in SVG.

const COLOURS = ["#2f6fdb", "#e07b1a", "#1d9a6c", "#c2408f", "#7a5bd6", "#9a8420", "#2a9db5", "#d14b45"];
const BOX = { width: 380, height: 190, left: 44, right: 12, top: 8, bottom: 22 };

function ticks(low, high, whole = false) {
  const rough = (high - low) / 4.5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = Math.max(whole ? 1 : 0, unit * [1, 2, 2.5, 5, 10].find((m) => m * unit >= rough && !(whole && m === 2.5)));
  const first = Math.ceil(low / gap - 1e-9);
  return Array.from({ length: Math.floor(high / gap + 1e-9) - first + 1 }, (_, i) => (first + i) * gap);
}

function smoothed(points) {
  const reach = Math.floor(points.length / 30);
  return points.map(([step], i) => {
    const near = points.slice(Math.max(0, i - reach), i + reach + 1);
    return [step, near.reduce((sum, point) => sum + point[1], 0) / near.length];
  });
}

// Each of `series` has a name, a colour and points of [step, value]. A `band` has points of [step, low, high], and
// with `solid` it is all that is drawn.
function chart(title, series, { shares = false, keyed = true } = {}) {
  const points = series.flatMap((each) => each.points);
  if (!points.length) return null;
  const values = [...points.map((p) => p[1]), ...series.flatMap((each) => (each.band ?? []).flatMap((p) => p.slice(1)))];
  const last = points.reduce((most, p) => Math.max(most, p[0]), 1);
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = shares ? 1 : values.reduce((a, b) => Math.max(a, b), 0) * 1.05 || (low ? 0 : 1);
  const x = (step) => BOX.left + ((BOX.width - BOX.left - BOX.right) * step) / last;
  const y = (value) => BOX.top + ((BOX.height - BOX.top - BOX.bottom) * (high - value)) / (high - low);
  const path = (line) => line.map(([step, value]) => `${x(step).toFixed(1)},${y(value).toFixed(1)}`).join(" ");
  const shown = shares ? percent : number;

  function draw({ colour, points: own, band, solid }) {
    const outline = band && [...band.map((p) => [p[0], p[2]]), ...band.map((p) => [p[0], p[1]]).reverse()];
    const area = outline && svg("polygon", { points: path(outline), fill: colour, opacity: solid ? 0.85 : 0.15 });
    if (solid) return area;
    const line = (through, opacity) => svg("polyline", { points: path(through), stroke: colour, opacity });
    const dots = own.map(([step, value]) => svg("circle", { cx: x(step), cy: y(value), r: 2.5, fill: colour }));
    return [area, own.length < 30 ? [line(own, 1), dots] : [line(own, 0.25), line(smoothed(own), 1)]];
  }

  const readout = el("div", { class: "readout" });
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${BOX.width} ${BOX.height}`, role: "img", "aria-label": title },
    ticks(low, high).map((value) => [
      svg("line", { x1: x(0), x2: x(last), y1: y(value), y2: y(value) }),
      svg("text", { x: BOX.left - 6, y: y(value) + 4, "text-anchor": "end" }, shares ? `${Math.round(100 * value)}%` : number(value)),
    ]),
    ticks(0, last, true).map((step) => svg("text", { x: x(step), y: BOX.height - 5, "text-anchor": "middle" }, number(step))),
    series.map(draw),
  );
  picture.addEventListener("pointermove", (event) => {
    const frame = picture.getBoundingClientRect();
    const at = ((event.clientX - frame.left) * BOX.width) / frame.width;
    const nearest = (own) => own.reduce((a, b) => (Math.abs(x(b[0]) - at) < Math.abs(x(a[0]) - at) ? b : a));
    const lines = series.filter((each) => each.points.length).map((each) => [each, nearest(each.points)]);
    readout.replaceChildren(...lines.map(([each, p]) => el("div", {}, swatch(each.colour), `${shown(p[1])} at step ${p[0]}`)));
  });
  const key = keyed && legend(series.filter((each) => each.points.length).map((each) => [each.name, each.colour]));
  return el("figure", {}, el("figcaption", {}, title), picture, readout, key);
}

// Shares that add up to 1 at each step.
function stacked(title, series) {
  const floor = new Map();
  const layers = series.map((each) => {
    const points = smoothed(each.points.length === 1 ? [[0, each.points[0][1]], ...each.points] : each.points);
    const band = points.map(([step, share]) => [step, floor.get(step) ?? 0, (floor.get(step) ?? 0) + share]);
    band.forEach(([step, , top]) => floor.set(step, top));
    return { ...each, band, solid: true };
  });
  return chart(title, layers, { shares: true });
}
