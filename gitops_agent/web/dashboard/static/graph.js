// Draws Sources from left to right, in the order in which they are synced.
import { svg } from "./dom.js";
import { sources } from "./feed.js";
import { layered } from "./relations.js";

const WIDTH = 164, HEIGHT = 42, LANE = 8, ACROSS = 44, DOWN = 10, MARGIN = 3;
export const LEGEND = "a solid arrow leads to a dependent, a dashed one to a child";

const clip = (text, most) => (text.length > most ? `${text.slice(0, most / 2 - 1)}…${text.slice(-most / 2)}` : text);

function box({ id, x, y }, current) {
  const row = sources.get(id), [namespace, name] = id.split("/");
  const label = row?.label ?? "Not found";
  return svg("a", { href: `#/${id}`, class: row?.group ?? "plain", "aria-current": id === current ? "page" : null },
    svg("title", {}, `${id}: ${label}`),
    svg("rect", { x, y: y - HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: 8 }),
    svg("circle", { cx: x + 14, cy: y, r: 4 }),
    svg("text", { x: x + 26, y: y - 3 }, clip(name, 18)),
    svg("text", { x: x + 26, y: y + 12, class: "dim" }, `${clip(namespace, 12)} · ${label}`));
}

function arrow({ path, parent }) {
  let line = `M${path[0].x + WIDTH} ${path[0].y}`;
  path.slice(1).forEach((to, index) => {
    const from = path[index];
    // Only a cycle leads backwards.
    const dip = to.x > from.x ? 0 : HEIGHT;
    line += `C${from.x + WIDTH + ACROSS / 2} ${from.y + dip} ${to.x - ACROSS / 2 - 5} ${to.y + dip} ${to.x - 5} ${to.y}`;
    if (!to.id) line += `H${to.x + WIDTH}`;
  });
  const { x, y } = path.at(-1);
  return [svg("path", { d: line, class: parent ? "edge parent" : "edge" }), svg("path", { d: `M${x} ${y}l-6 -3.5v7z`, class: "head" })];
}

export function graph(ids, current) {
  const { columns, edges } = layered(ids);
  const size = (place) => (place.id ? HEIGHT : LANE) + DOWN;
  const total = (column) => column.reduce((sum, place) => sum + size(place), -DOWN);
  const tallest = Math.max(...columns.map(total));
  const room = edges.some(({ path }) => path[0].column >= path.at(-1).column) ? 16 : 0;
  columns.forEach((column, index) => {
    let top = MARGIN + (tallest - total(column)) / 2;
    for (const place of column) {
      Object.assign(place, { x: MARGIN + room + index * (WIDTH + ACROSS), y: top + (size(place) - DOWN) / 2 });
      top += size(place);
    }
  });
  const width = columns.length * (WIDTH + ACROSS) - ACROSS + 2 * (MARGIN + room);
  const viewBox = `0 0 ${width} ${tallest + 2 * MARGIN + room}`;
  const picture = svg("svg", { class: "graph", viewBox, width, role: "group", "aria-label": "Dependencies" },
    edges.flatMap(arrow), columns.flat().filter((place) => place.id).map((place) => box(place, current)));
  // It shrinks to fit while the names can still be read, and scrolls from there on.
  picture.style.minWidth = `${width * 0.8}px`;
  return picture;
}
