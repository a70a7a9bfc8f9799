// The browser of what was generated. A page is unpacked only when it is opened.

async function unpack(id) {
  if (id === null || id === undefined) return [];
  const bytes = Uint8Array.from(atob(document.getElementById(`page-${id}`).textContent), (c) => c.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function browser() {
  const kinds = (run) => Object.keys(VIEWS).filter((key) => Object.keys(run.collections[key] ?? {}).length);
  const filled = runs.filter((run) => kinds(run).length);
  if (!filled.length) return null;
  const [controls, list, detail] = ["controls", "list", "detail"].map((name) => el("div", { class: name }));
  let latest = 0; // Unpacking takes a moment, in which the reader may have moved on.

  async function open(run, kind, label) {
    kind = kinds(run).includes(kind) ? kind : kinds(run)[0];
    const [view, pages, turn] = [VIEWS[kind], run.collections[kind], ++latest];
    const labels = Object.keys(pages).filter((each) => pages[each] !== null);
    label = labels.includes(label) ? label : labels.at(-1);
    const records = await unpack(pages[label]);
    if (turn !== latest) return;

    async function show(record, button) {
      const own = ++latest;
      const parts = await view.show(record, (other) => unpack(run.collections[other]?.[label]));
      if (own !== latest) return;
      list.querySelector("[aria-current]")?.removeAttribute("aria-current");
      button.setAttribute("aria-current", "true");
      detail.replaceChildren(el("div", {}, el("h3", {}, String(view.line(record)[0])), parts));
      detail.scrollTop = 0;
    }

    function filter(words) {
      const found = records.filter((record) => JSON.stringify(record).toLowerCase().includes(words.toLowerCase()));
      const entry = (record) => {
        const [title, note] = view.line(record);
        return el("button", { onclick: (event) => show(record, event.currentTarget) }, el("span", {}, String(title).slice(0, 200)), el("small", {}, note));
      };
      list.replaceChildren(...found.map(entry));
      if (found.length) show(found[0], list.firstChild);
      else detail.replaceChildren(el("p", { class: "note" }, "Nothing here matches."));
    }

    const total = Object.keys(pages).length;
    const tab = (each) => el("button", { "aria-pressed": each === kind, onclick: () => open(run, each, label) }, VIEWS[each].title);
    controls.replaceChildren();
    fill(controls, {}, [
      filled.length > 1 && choose("Run", filled.map((each) => each.name), (name) => open(filled.find((each) => each.name === name), kind), run.name),
      kinds(run).map(tab),
      choose("Page", labels, (other) => open(run, kind, other), label),
      el("input", { type: "search", placeholder: "Filter this page", "aria-label": "Filter", oninput: (event) => filter(event.target.value) }),
      labels.length < total && el("span", { class: "note" }, `${labels.length} of ${total} pages fit in this file. The workdir has all.`),
    ]);
    filter("");
  }

  open(filled[0]);
  return [controls, el("div", { class: "browser" }, list, detail)];
}

const { top: above, bottom: below } = overview();
fill(document.querySelector("main"), {}, [above, section("What was generated", browser()), below]);
