// The list of Sources and their counts. A change touches only its own row.
import { age, badge, byId, count, el, prose, revision, sourceName } from "./dom.js";
import { GROUPS, sources, worstFirst } from "./feed.js";
import { go, route } from "./route.js";

const list = byId("sources");
const drawn = new WeakMap();
const chips = Object.entries({ "": "all", ...GROUPS }).map(([group, words]) => {
  const chip = el("button", { class: group, "data-group": group }, el("b"), words);
  chip.onclick = () => go({ state: route().state === group ? "" : group });
  return chip;
});
byId("counts").append(...chips);

export function matching() {
  const { state, q } = route();
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (row, word) => `${row.id} ${row.label} ${row.revision} ${row.message}`.toLowerCase().includes(word);
  const fits = (row) => (!state || row.group === state) && words.every((word) => has(row, word));
  return [...sources.values()].filter(fits).sort(worstFirst);
}

function nodeOf(row) {
  if (!drawn.has(row)) {
    const quiet = ["ready", "suspended"].includes(row.group);
    drawn.set(row, el("a", { class: `row ${row.group}`, href: `#/${row.id}`, "data-id": row.id, title: row.id },
      sourceName(row.id), badge(row.group, row.label),
      revision(row.revision || "nothing applied"), age(row.since),
      !quiet && el("p", {}, prose(row.message))));
  }
  return drawn.get(row);
}

export function drawList(rows) {
  const nodes = rows.map(nodeOf);
  const wanted = new Set(nodes);
  const focused = document.activeElement.dataset.id;
  for (const node of [...list.children]) if (!wanted.has(node)) node.remove();
  let next = list.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else list.insertBefore(node, next);
  }
  // The list is one stop for the Tab key, however long it is.
  const { id } = route();
  const current = nodes.find((node) => node.dataset.id === id);
  for (const node of nodes) {
    const stop = node === (current ?? nodes[0]) ? 0 : -1;
    if (node.getAttribute("tabindex") !== `${stop}`) node.tabIndex = stop;
    if (node !== current) node.removeAttribute("aria-current");
  }
  current?.setAttribute("aria-current", "page");
  if (focused) nodes.find((node) => node.dataset.id === focused)?.focus({ preventScroll: true });
  byId("shown").textContent = `${rows.length < sources.size ? `${rows.length} of ` : ""}${count(sources.size, "Source")}`;
  drawCounts();
}

function drawCounts() {
  const { state } = route();
  for (const chip of chips) {
    const { group } = chip.dataset;
    const number = [...sources.values()].filter((row) => !group || row.group === group).length;
    chip.firstChild.textContent = number.toLocaleString("en");
    chip.classList.toggle("none", !number);
    chip.setAttribute("aria-pressed", group === state);
  }
}

export const reveal = () => list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });

export function step(forward) {
  const current = list.querySelector("[aria-current]");
  const next = current ? (forward ? current.nextSibling : current.previousSibling) : list.firstChild;
  if (next) go({ id: next.dataset.id }, { replace: Boolean(current) });
  (next ?? current)?.focus();
}
