// The runs side by side: their warnings, curves, times and settings.

const runs = JSON.parse(document.getElementById("runs").textContent);
runs.forEach((run, i) => (run.colour = COLOURS[i % COLOURS.length]));

const PHASES = ["sampling", "sandbox_wait", "weight_transfer", "update", "checkpoint", "eval"];
const SHARES = { intractable: "#d9776f", frontier: "#3aa981", mastered: "#8fb0e8" };
const FIGURES = [...new Set(runs.flatMap((run) => Object.keys(run.curves)))].sort();

const section = (title, ...parts) => parts.flat().some(Boolean) && el("section", {}, el("h2", {}, title), parts);
const grid = (charts) => charts.some(Boolean) && el("div", { class: "grid" }, charts);
const named = (run) => el("span", {}, swatch(run.colour), run.name);

function compared(figure, title = figure, options = {}) {
  const series = runs.map((run) => {
    const [low, high] = ["low", "high"].map((end) => run.curves[figure.replace(/(?<=^eval\/.+\/)score$/, end)]);
    const band = /^eval\/.+\/score$/.test(figure) && low ? low.map(([step, value], i) => [step, value, high[i][1]]) : undefined;
    return { name: run.name, colour: run.colour, points: run.curves[figure] ?? [], band };
  });
  return chart(title, series, { keyed: runs.length > 1, ...options });
}

function summary() {
  const rows = runs.map((run) => {
    const scores = run.curves["eval/score"];
    const score = scores ? [scores[0], ...scores.slice(1).slice(-1)].map((p) => percent(p[1])).join(" to ") : "none";
    const judged = Object.keys(run.curves).some((name) => name.endsWith("/self_judged") && run.curves[name].at(-1)[1]);
    return [named(run), run.method, String(run.step), score + (judged ? " (self-judged)" : "")];
  });
  return table(["Run", "Method", "Step", "Held-out score"], rows);
}

function warnings(run) {
  const list = (texts) => el("ul", {}, texts.map((text) => el("li", {}, text)));
  const rest = run.warnings.slice(4);
  const more = rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} earlier`), list(rest));
  return run.warnings.length > 0 && el("div", { class: "warnings" }, runs.length > 1 && named(run), list(run.warnings.slice(0, 4)), more);
}

function bySet(run) {
  const suites = Map.groupBy(Object.keys(run.curves).filter((name) => name.includes("/score/")), (name) => name.split("/score/")[0]);
  return [...suites].map(([suite, names]) => {
    const series = names.map((name, i) => ({ name: name.slice(suite.length + 7), colour: COLOURS[i % COLOURS.length], points: run.curves[name] }));
    return chart(`${suite.slice(5)} by set${runs.length > 1 ? `: ${run.name}` : ""}`, series, { shares: true });
  });
}

function learning() {
  const heldOut = FIGURES.filter((name) => /^eval\/(.+\/score|o(n|ff)\/accuracy|detection)$/.test(name));
  const roles = FIGURES.filter((name) => name.endsWith("/reward")).map((name) => name.slice(0, -7));
  const shares = (run) =>
    Object.entries(SHARES).map(([name, colour]) => ({ name, colour, points: run.curves[`curriculum/${name}`] ?? [] }));
  return grid([
    compared("eval/score", "Held-out score", { shares: true }),
    ...heldOut.map((name) => compared(name, `Held out: ${name.slice(5).replace(/\/score$/, "").replace(/^(on|off)\//, "bank $1, ")}`, { shares: true })),
    ...runs.flatMap(bySet),
    ...roles.map((role) => compared(`${role}/reward`, `Reward of the ${role}`)),
    ...runs.map((run) => stacked(`Tasks by difficulty${runs.length > 1 ? `: ${run.name}` : ""}`, shares(run))),
  ]);
}

function times() {
  const colour = (phase) => COLOURS[PHASES.indexOf(phase)];
  const duration = (s) => (s < 120 ? `${number(s)} s` : s < 7200 ? `${number(s / 60)} min` : `${number(s / 3600)} h`);
  const bars = runs.map((run) => {
    const parts = PHASES.map((phase) => [phase, run.seconds[`time/${phase}`] ?? 0]);
    const total = parts.reduce((sum, part) => sum + part[1], 0);
    const piece = ([phase, s]) =>
      el("span", { style: `flex:${s / total};background:${colour(phase)}`, title: `${phase}: ${duration(s)}` }, s > total / 9 && `${Math.round((100 * s) / total)}%`);
    return total > 0 && [el("p", {}, `${run.name}: ${duration(total)}`), el("div", { class: "bar" }, parts.map(piece))];
  });
  const key = legend(PHASES.map((phase) => [phase.replace("_", " "), colour(phase)]));
  return bars.some(Boolean) && el("figure", {}, el("figcaption", {}, "Where the time goes"), bars, key);
}

function anyFigure() {
  if (!FIGURES.length) return null;
  const holder = el("div", { class: "any" });
  const show = (name) => {
    holder.replaceChildren(compared(name));
    holder.querySelector("figcaption").replaceChildren(choose("Figure", FIGURES, show, name));
  };
  show(FIGURES.includes("loss") ? "loss" : FIGURES[0]);
  return holder;
}

function settings() {
  const keys = [...new Set(runs.flatMap((run) => Object.keys(run.config)))];
  const differing = keys.filter((key) => new Set(runs.map((run) => run.config[key]).filter(Boolean)).size > 1);
  const part = (title, own) =>
    own.length > 0 &&
    el("details", {}, el("summary", {}, title), table(["Key", ...runs.map(named)], own.map((key) => [key, ...runs.map((run) => run.config[key] ?? "")])));
  return [part("Those that differ", differing), part("All", keys)];
}

function overview() {
  const speeds = [compared("time/sampled_tokens_per_s", "Sampled tokens a second"), compared("time/trained_tokens_per_s", "Trained tokens a second")];
  return {
    top: [el("h1", {}, "jaxplay report"), summary(), section("Warnings", runs.map(warnings)), section("Learning", learning())],
    bottom: [section("Speed, and any other figure", grid([...speeds, times(), anyFigure()])), section("Settings", settings())],
  };
}
