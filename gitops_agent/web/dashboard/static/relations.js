// Chooses the parts of the graph that are worth drawing, and arranges them in columns.
import { sources, worstFirst } from "./feed.js";

const MOST_ABOVE = 24, MOST_BELOW = 10, MOST_IN_OVERVIEW = 60, MOST_SIBLINGS = 14;

export function above(id) {
  const row = sources.get(id);
  return row ? [...new Set([...row.dependsOn, row.parent].filter(Boolean))] : [];
}

// A Set that is added to while it is walked gives a breadth-first search.
function reach(id, step, most = Infinity) {
  const found = new Set([id]);
  for (const each of found) for (const other of step(each)) if (found.size < most) found.add(other);
  return found;
}

// What a Source waits for, all the way up, and what directly waits for it.
export function neighbourhood(id) {
  const below = [...sources.values()].filter((row) => above(row.id).includes(id)).sort(worstFirst).map((row) => row.id);
  const ids = new Set([...reach(id, above, MOST_ABOVE), ...below.slice(0, MOST_BELOW)]);
  return { ids: [...ids], left: new Set([...reach(id, above), ...below]).size - ids.size };
}

// The first of `rows` that have relations, each with what it waits for, as connected groups.
export function components(rows) {
  const needed = new Set([...sources.keys()].flatMap(above));
  const related = rows.map((row) => row.id).filter((id) => needed.has(id) || above(id).length);
  const chosen = new Set(), siblings = new Map();
  for (const id of related) {
    const family = above(id).join();
    siblings.set(family, (siblings.get(family) ?? 0) + 1);
    if (chosen.size >= MOST_IN_OVERVIEW || (family && siblings.get(family) > MOST_SIBLINGS)) continue;
    for (const each of reach(id, above, MOST_ABOVE)) chosen.add(each);
  }
  const left = related.filter((id) => !chosen.has(id)).length;
  const beside = (id) => [...chosen].filter((other) => above(id).includes(other) || above(other).includes(id));
  const groups = [];
  for (const id of chosen) {
    groups.push([...reach(id, beside)]);
    for (const each of groups.at(-1)) chosen.delete(each);
  }
  return { groups, left };
}

// Each goes one column past all that it waits for, near their average height. An edge that spans
// columns gets an empty place in each, so that it passes between the boxes and not behind them.
export function layered(ids) {
  const depths = new Map(), columns = [], edges = [];
  const uppers = (id) => above(id).filter((other) => ids.includes(other));
  const depthOf = (id) => {
    if (!depths.has(id)) {
      depths.set(id, -1); // Ends a cycle.
      depths.set(id, Math.max(-1, ...uppers(id).map(depthOf)) + 1);
    }
    return depths.get(id);
  };
  const places = new Map();
  const place = (key, column, id) => {
    if (!places.has(key)) (columns[column] ??= []).push(places.set(key, { id, column, from: [] }).get(key));
    return places.get(key);
  };
  for (const id of [...ids].sort()) place(id, depthOf(id), id);
  for (const id of ids) {
    for (const upper of uppers(id)) {
      const parent = !sources.get(id).dependsOn.includes(upper);
      // A parent's line says nothing new where a dependency of the same parent already leads there.
      const sibling = (other) => sources.get(other)?.parent === upper && depthOf(other) < depthOf(id);
      if (parent && uppers(id).some(sibling)) continue;
      const path = [places.get(upper)];
      for (let column = depthOf(upper) + 1; column < depthOf(id); column++) path.push(place(`${upper} ${column}`, column));
      path.push(places.get(id));
      path.slice(1).forEach((each, index) => each.from.push(path[index]));
      edges.push({ path, parent });
    }
  }
  const height = ({ from }) => from.reduce((sum, each) => sum + (each.order ?? 0), 0) / (from.length || 1);
  for (const column of columns) {
    column.sort((a, b) => height(a) - height(b)).forEach((each, index) => (each.order = index - column.length / 2));
  }
  return { columns, edges };
}
